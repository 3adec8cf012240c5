---
- name: Plan DCGM diagnostics
  gpu_cluster.readiness.internal_decide:
    stage: dcgm.plan
  run_once: true
  register: _readiness_dcgm

- name: Run DCGM diagnostics
  gpu_cluster.readiness.internal_dispatch:
    step: dcgm_diagnostics
  throttle: "{{ _readiness_dcgm.at_once }}"
  run_once: "{{ not _readiness_dcgm.goes_on }}"

- name: Judge DCGM's results
  gpu_cluster.readiness.internal_decide:
    stage: dcgm.judge
  run_once: true
  when: _readiness_dcgm.goes_on
