---
- name: Find the nodes that this run holds
  gpu_cluster.readiness.internal_decide:
    stage: release.plan
  run_once: true

- name: Unlock the node
  gpu_cluster.readiness.internal_dispatch:
    step: internal_release
