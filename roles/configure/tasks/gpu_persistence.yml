---
- name: Turn on persistence mode
  gpu_cluster.readiness.internal_dispatch:
    step: gpu_persistence
