---
# Every task is tagged `always`: the plan restores only the settings whose tags are selected.
- name: Restore the cluster
  hosts: >-
    {{ query('gpu_cluster.readiness.internal_hosts', readiness_hosts | default('all', true),
    playbook='cluster_restore') }}
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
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
      tags: [restore]
