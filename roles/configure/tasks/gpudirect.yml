---
- name: Load nvidia_peermem where nothing else serves
  gpu_cluster.readiness.internal_dispatch:
    step: gpudirect
