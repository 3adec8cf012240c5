---
- name: Drain the failed nodes, and return the repaired ones
  hosts: >-
    {{ query('gpu_cluster.readiness.internal_hosts', readiness_hosts | default('all', true),
    playbook='cluster_drain') }}
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
  gather_facts: false
  become: true
  tags: [always]
  tasks:
    - name: Drain
      ansible.builtin.import_role: {name: gpu_cluster.readiness.drain, rolespec_validate: false}
