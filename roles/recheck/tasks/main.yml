---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Find nodes that passed in an earlier run
  gpu_cluster.readiness.internal_decide:
    stage: recheck.plan
  run_once: true
  register: _readiness_candidates

- name: Borrow a partner
  when: _readiness_candidates.goes_on
  run_once: true
  block:
    - name: See whether they are idle and still healthy (node_facts)
      gpu_cluster.readiness.internal_dispatch:
        module: node_facts
        node: "{{ item }}"
      ignore_errors: true
      delegate_to: "{{ item }}"
      delegate_facts: true
      loop: "{{ _readiness_candidates.nodes }}"

    - name: Choose a partner for each pool
      gpu_cluster.readiness.internal_decide:
        stage: recheck.borrow
      register: _readiness_recheck
