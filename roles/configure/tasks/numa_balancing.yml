---
- name: Turn NUMA balancing off
  gpu_cluster.readiness.internal_dispatch:
    step: numa_balancing
