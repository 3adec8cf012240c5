---
- name: Borrow a partner
  when: readiness_baseline | default('', true) | trim | length > 0
  run_once: true
  block:
    - name: Find nodes that passed in the baseline
      gpu_cluster.readiness.internal_decide:
        stage: recheck.plan
      register: _readiness_candidates

    - name: See whether they are idle and still healthy
      gpu_cluster.readiness.internal_dispatch:
        step: node_facts
        node: "{{ item }}"
      delegate_to: "{{ item }}"
      delegate_facts: true
      loop: "{{ _readiness_candidates.nodes | default([]) }}"

    - name: Choose a partner for each pool
      gpu_cluster.readiness.internal_decide:
        stage: recheck.borrow
      register: _readiness_recheck
