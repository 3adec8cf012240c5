---
- name: Within nodes
  ansible.builtin.import_tasks: within_nodes.yml

- name: Across nodes
  ansible.builtin.import_tasks: across_nodes.yml
