---
- name: Merge the reports of a cluster's parts
  ansible.builtin.import_playbook: playbooks/merge_reports.yml
