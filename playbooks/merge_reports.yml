---
# No node is touched. The play runs on localhost, or under --limit on whichever hosts are left.
- name: Merge the reports of a cluster's parts
  hosts: >-
    {{ query('gpu_cluster.readiness.internal_hosts', readiness_hosts | default('all', true),
    playbook='merge_reports', on_controller=true) }}
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
  gather_facts: false
  tags: [always]
  tasks:
    - name: Merge
      ansible.builtin.import_role: {name: gpu_cluster.readiness.merge, rolespec_validate: false}
