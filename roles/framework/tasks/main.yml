---
- name: Plan the framework test
  gpu_cluster.readiness.internal_decide:
    stage: framework.plan
  run_once: true
  register: _readiness_framework

- name: Compute on every device with the team's framework
  gpu_cluster.readiness.internal_dispatch:
    step: framework_probe
  throttle: "{{ _readiness_framework.at_once }}"
  run_once: "{{ not _readiness_framework.goes_on }}"

- name: Judge each device's results and speed
  gpu_cluster.readiness.internal_decide:
    stage: framework.judge
  run_once: true
  when: _readiness_framework.goes_on
