---
- name: Restore the cluster
  ansible.builtin.import_playbook: playbooks/cluster_restore.yml
