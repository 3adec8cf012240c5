---
- name: Plan the collectives within nodes that have not run
  gpu_cluster.readiness.internal_decide:
    stage: collective.catch_up_within_nodes
  run_once: true
  register: _readiness_round

- name: Run them
  ansible.builtin.include_tasks:
    file: round.yml
    apply: {tags: [always]}
  when: _readiness_round.goes_on
