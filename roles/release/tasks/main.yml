---
- name: Find the nodes that were loaded
  gpu_cluster.readiness.internal_decide:
    stage: release.read_health
  run_once: true
  register: _readiness_release

- name: Read their health again (node_facts)
  gpu_cluster.readiness.internal_dispatch:
    module: node_facts
  ignore_errors: true
  run_once: "{{ not _readiness_release.goes_on | default(true) }}"

- name: Judge it, and find the nodes that this run holds
  gpu_cluster.readiness.internal_decide:
    stage: release.plan
  run_once: true
  register: _readiness_release

- name: Unlock the node (internal_release)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_release
  check_mode: false  # It is called only where an earlier role really took the node.
  ignore_errors: true
  run_once: "{{ not _readiness_release.goes_on | default(true) }}"
