---
- name: Run every CPU with the performance governor
  gpu_cluster.readiness.internal_dispatch:
    step: cpu_governor
