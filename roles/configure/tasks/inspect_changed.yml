---
- name: Gather the facts of the changed nodes again
  gpu_cluster.readiness.internal_dispatch:
    step: node_facts
  tags: [always]

- name: Judge the settings
  gpu_cluster.readiness.internal_decide:
    stage: configure.judge
  run_once: true
  tags: [always]
