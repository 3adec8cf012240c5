---
- name: Watch the cluster at work
  hosts: >-
    {{ query('gpu_cluster.readiness.internal_hosts', readiness_hosts | default('all', true),
    playbook='cluster_watch') }}
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
  gather_facts: false
  become: true
  check_mode: true
  tasks:
    - name: Prepare
      ansible.builtin.import_role: {name: gpu_cluster.readiness.prepare, rolespec_validate: false}
      tags: [always]

    - name: Inspect, whatever the nodes are doing
      ansible.builtin.import_role: {name: gpu_cluster.readiness.watch, rolespec_validate: false}
      tags: [always]

    - name: Fabric
      ansible.builtin.import_role: {name: gpu_cluster.readiness.fabric, rolespec_validate: false}
      tags: [fabric]

    - name: Report
      ansible.builtin.import_role: {name: gpu_cluster.readiness.report, rolespec_validate: false}
      tags: [always]
