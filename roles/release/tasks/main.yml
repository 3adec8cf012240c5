---
- name: Find the nodes that this run holds
  gpu_cluster.readiness.internal_decide:
    stage: release.plan
  run_once: true
  register: _readiness_release

- name: Unlock the node
  gpu_cluster.readiness.internal_dispatch:
    step: internal_release
  run_once: "{{ not _readiness_release.goes_on }}"
