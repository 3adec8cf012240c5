---
- name: Do the same on the borrowed partners (collective_benchmark)
  gpu_cluster.readiness.internal_dispatch:
    module: collective_benchmark
    step: "{{ _readiness_step }}"
    node: "{{ item }}"
  ignore_errors: true
  delegate_to: "{{ item }}"
  delegate_facts: true
  loop: "{{ _readiness_recheck.partners | default([]) }}"
  run_once: true
