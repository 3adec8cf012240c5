---
- name: Drain the failed nodes, and return the repaired ones
  ansible.builtin.import_playbook: playbooks/cluster_drain.yml
