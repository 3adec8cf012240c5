---
- name: Set the performance level of the DCUs
  gpu_cluster.readiness.internal_dispatch:
    step: dcu_performance_level
