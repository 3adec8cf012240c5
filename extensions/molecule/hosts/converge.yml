---
- name: Make the cluster ready
  ansible.builtin.import_playbook: ../../../playbooks/cluster_ready.yml
