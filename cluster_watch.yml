---
- name: Watch the cluster at work
  ansible.builtin.import_playbook: playbooks/cluster_watch.yml
