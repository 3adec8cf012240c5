---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Plan DCGM diagnostics
  gpu_cluster.readiness.internal_decide:
    stage: dcgm.plan
  run_once: true
  register: _readiness_dcgm

- name: Run DCGM diagnostics (dcgm_diagnostics)
  gpu_cluster.readiness.internal_dispatch:
    module: dcgm_diagnostics
  ignore_errors: true
  throttle: "{{ _readiness_dcgm.at_once | default(0) }}"
  run_once: "{{ not _readiness_dcgm.goes_on | default(true) }}"

- name: Judge DCGM's results
  gpu_cluster.readiness.internal_decide:
    stage: dcgm.judge
  run_once: true
  when: _readiness_dcgm.goes_on

- name: End the role
  ansible.builtin.import_tasks: ../../prepare/tasks/after.yml
