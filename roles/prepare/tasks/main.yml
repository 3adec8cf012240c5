---
- name: Validate the variables of every node
  gpu_cluster.readiness.internal_start:
    inventory: "{{ query('ansible.builtin.inventory_hostnames', readiness_hosts | default('all', true)) }}"
  run_once: true
  register: _readiness_run
