---
- name: Catch up
  tags: [always]
  block:
    - name: Note which hosts the role is given to
      ansible.builtin.set_fact:
        _readiness_role: entered

    - name: Validate the role's variables
      gpu_cluster.readiness.internal_start:
        inventory: "{{ query('ansible.builtin.inventory_hostnames', readiness_hosts | default('all', true)) }}"
        only: "{{ _readiness_only_setting | default('') }}"
      run_once: true
      register: _readiness_role

    - name: Release the nodes that earlier roles loaded or changed
      ansible.builtin.include_tasks:
        file: ../../release/tasks/main.yml
        apply: {tags: [always]}
      when: _readiness_role.releases

    - name: Inspect the nodes
      ansible.builtin.include_tasks:
        file: ../../inspect/tasks/gather.yml
        apply: {tags: [always]}
      when: _readiness_role.inspects
