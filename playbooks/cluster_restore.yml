---
- name: Look for nodes
  hosts: localhost
  gather_facts: false
  tags: [always]
  tasks:
    - name: Require an inventory
      ansible.builtin.import_role:
        name: gpu_cluster.readiness.prepare
        tasks_from: require_hosts
        rolespec_validate: false

# Every task is tagged `always`: the plan restores only the settings whose tags are selected.
- name: Restore the cluster
  hosts: "{{ readiness_hosts | default('all', true) }}"
  strategy: linear
  gather_facts: false
  become: true
  tags: [always]
  tasks:
    - name: Prepare
      ansible.builtin.import_role: {name: gpu_cluster.readiness.prepare, rolespec_validate: false}

    - name: Inspect
      ansible.builtin.import_role: {name: gpu_cluster.readiness.inspect, rolespec_validate: false}

    - name: Restore
      ansible.builtin.import_role: {name: gpu_cluster.readiness.restore, rolespec_validate: false}
