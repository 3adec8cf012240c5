---
- name: Gather the facts of the changed nodes again (node_facts)
  gpu_cluster.readiness.internal_dispatch:
    module: node_facts
  ignore_errors: true
  tags: [always]

- name: Judge the settings
  gpu_cluster.readiness.internal_decide:
    stage: configure.judge
  run_once: true
  tags: [always]
