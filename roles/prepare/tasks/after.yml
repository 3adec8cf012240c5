---
# The roles that inspect, change or load nodes end with this.
- name: Tell the play where each node stands
  ansible.builtin.include_tasks: conclude.yml
  when: _readiness_role.publishes | default(false)
  run_once: "{{ not _readiness_role.publishes | default(false) }}"
