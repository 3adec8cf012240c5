---
- name: Run scontrol on one node (internal_slurm)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_slurm
    node: "{{ _readiness_drain.node }}"
  ignore_errors: true
  delegate_to: "{{ _readiness_drain.node }}"
  delegate_facts: true
  run_once: true

- name: Take Slurm's answer
  gpu_cluster.readiness.internal_decide:
    stage: drain.go_on
  run_once: true
  register: _readiness_drain

- name: Go on
  ansible.builtin.include_tasks: ask.yml
  when: _readiness_drain.goes_on
  run_once: true
