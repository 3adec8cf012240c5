---
- name: Set the highest supported GPU clocks
  gpu_cluster.readiness.internal_dispatch:
    step: gpu_clocks
