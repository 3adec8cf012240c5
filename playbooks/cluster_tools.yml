---
# Without an inventory the play runs on localhost, which it neither inspects nor changes, and only builds a toolkit.
- name: Put the benchmarks on the nodes
  hosts: >-
    {{ query('gpu_cluster.readiness.internal_hosts', readiness_hosts | default('all', true),
    playbook='cluster_tools', or_controller=true) }}
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
  gather_facts: false
  become: true
  tags: [always]
  tasks:
    - name: Prepare
      ansible.builtin.import_role: {name: gpu_cluster.readiness.prepare, rolespec_validate: false}

    - name: Tools
      ansible.builtin.import_role: {name: gpu_cluster.readiness.tools, rolespec_validate: false}
