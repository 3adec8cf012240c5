---
- name: Look for nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Require an inventory
      ansible.builtin.import_role:
        name: gpu_cluster.readiness.prepare
        tasks_from: require_hosts
        rolespec_validate: false

# It only reads. Root opens other users' logs and the kernel's; a node that refuses it is read without.
- name: Diagnose a failed job
  hosts: "{{ readiness_hosts | default('all', true) }}"
  strategy: linear
  gather_facts: false
  become: true
  tasks:
    - name: Prepare
      ansible.builtin.import_role: {name: gpu_cluster.readiness.prepare, rolespec_validate: false}

    - name: Diagnose
      ansible.builtin.import_role: {name: gpu_cluster.readiness.diagnose, rolespec_validate: false}
