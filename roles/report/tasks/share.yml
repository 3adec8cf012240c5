---
- name: Set cluster_readiness
  ansible.builtin.set_fact:
    cluster_readiness: "{{ _readiness_report.artifacts }}"
  delegate_to: "{{ item }}"
  delegate_facts: true
  loop: "{{ [] if _readiness_run.is_alone | default(false) else groups['all'] | union(['localhost']) }}"
  run_once: true
