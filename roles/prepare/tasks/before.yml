---
# Every role begins with this. A shipped playbook that runs by itself has nothing to catch up on.
- name: Take the role's variables, and do the steps that it needs
  ansible.builtin.include_tasks: catch_up.yml
  when: not _readiness_run.is_alone | default(false)
  run_once: "{{ _readiness_run.is_alone | default(false) }}"
