---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Inspect the nodes
  ansible.builtin.import_tasks: gather.yml

- name: End the role
  ansible.builtin.import_tasks: ../../prepare/tasks/after.yml
