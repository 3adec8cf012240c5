---
- name: Work out where each node stands
  gpu_cluster.readiness.internal_decide:
    stage: role.describe_nodes
  run_once: true
  register: _readiness_described

- name: Set readiness_node
  ansible.builtin.set_fact:
    readiness_node: "{{ (_readiness_described.nodes | from_json)[inventory_hostname] }}"
