---
- name: Allow unlimited locked memory
  gpu_cluster.readiness.internal_dispatch:
    step: memlock
