---
- name: Conclude
  tags: [always]
  block:
    - name: Release the nodes, since no report follows
      ansible.builtin.include_tasks:
        file: ../../release/tasks/main.yml
        apply: {tags: [always]}
      when: _readiness_role.gives_verdict

    - name: Describe the nodes
      ansible.builtin.import_tasks: describe.yml

    - name: Fail the nodes that did not pass, since no report follows
      ansible.builtin.fail:
        msg: "{{ (_readiness_described.failures | from_json)[inventory_hostname] }}"
      when: _readiness_role.gives_verdict and inventory_hostname in _readiness_described.failures | from_json
