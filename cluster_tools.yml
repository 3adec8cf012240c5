---
- name: Put the benchmarks on the nodes
  ansible.builtin.import_playbook: playbooks/cluster_tools.yml
