---
# It only reads. Root opens other users' logs and the kernel's; a node that refuses it is read without.
- name: Diagnose a failed job
  hosts: >-
    {{ query('gpu_cluster.readiness.internal_hosts', readiness_hosts | default('all', true),
    playbook='diagnose_job') }}
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
  gather_facts: false
  become: true
  tags: [always]
  tasks:
    - name: Prepare
      ansible.builtin.import_role: {name: gpu_cluster.readiness.prepare, rolespec_validate: false}

    - name: Diagnose
      ansible.builtin.import_role: {name: gpu_cluster.readiness.diagnose, rolespec_validate: false}
