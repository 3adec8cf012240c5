---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Plan the collectives within nodes
  gpu_cluster.readiness.internal_decide:
    stage: collective.begin_within_nodes
  run_once: true
  register: _readiness_round

- name: Run the collectives within nodes
  ansible.builtin.include_tasks: round.yml
  when: _readiness_round.goes_on
  run_once: "{{ not _readiness_round.goes_on | default(true) }}"

- name: End the role
  ansible.builtin.import_tasks: ../../prepare/tasks/after.yml
