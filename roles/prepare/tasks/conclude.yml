---
- name: Release the nodes, since no report follows
  ansible.builtin.include_tasks:
    file: ../../release/tasks/main.yml
    apply: {tags: [always]}
  when: _readiness_role.gives_verdict
  tags: [always]

- name: Work out where each node stands
  gpu_cluster.readiness.internal_decide:
    stage: role.describe_nodes
  run_once: true
  register: _readiness_described
  tags: [always]

# The variable is set last: Ansible asks a role's `when` again for each task, and that may well read it.
- name: Conclude
  tags: [always]
  block:
    - name: Fail the nodes that did not pass, since no report follows
      ansible.builtin.fail:
        msg: "{{ (_readiness_described.failures | from_json)[inventory_hostname] }}"
      when: _readiness_role.gives_verdict and inventory_hostname in _readiness_described.failures | from_json
  always:
    - name: Set readiness_node
      ansible.builtin.set_fact:
        readiness_node: "{{ (_readiness_described.nodes | from_json)[inventory_hostname] }}"
