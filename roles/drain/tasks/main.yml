---
- name: Validate the variables
  gpu_cluster.readiness.internal_start:
    inventory: "{{ query('ansible.builtin.inventory_hostnames', readiness_hosts | default('all', true)) }}"
  run_once: true

- name: Read the latest report
  gpu_cluster.readiness.internal_decide:
    stage: drain.begin
  run_once: true
  register: _readiness_drain

- name: Ask the schedulers, then tell them
  ansible.builtin.include_tasks: ask.yml
  when: _readiness_drain.goes_on
  run_once: true

- name: Give the result to AWX
  ansible.builtin.set_stats:
    data:
      cluster_readiness: "{{ _readiness_drain.artifacts }}"
    aggregate: false
  run_once: true

- name: Summary
  gpu_cluster.readiness.internal_decide:
    stage: role.summary
  run_once: true
