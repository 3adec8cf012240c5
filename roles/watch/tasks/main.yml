---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Make this run a watch
  gpu_cluster.readiness.internal_decide:
    stage: watch.begin
  run_once: true

- name: Inspect the nodes
  ansible.builtin.import_tasks: ../../inspect/tasks/gather.yml

- name: End the role
  ansible.builtin.import_tasks: ../../prepare/tasks/after.yml
