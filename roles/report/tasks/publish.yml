---
# AWX passes artifacts to later jobs as variables, where an undeclared `readiness_` name would stop the run.
- name: Give the result to AWX
  ansible.builtin.set_stats:
    data:
      cluster_readiness: "{{ _readiness_report.stats }}"
    aggregate: false
  run_once: true

# A copy that fails must not hide the summary, so the run fails for it later.
- name: Copy the report to the host that keeps it
  ansible.builtin.copy:
    src: "{{ _readiness_report.folder }}"
    dest: "{{ _readiness_report.copy_to.dir }}/"
    mode: preserve
  when: _readiness_report.copy_to.host is not none
  delegate_to: "{{ _readiness_report.copy_to.host | default('localhost', true) }}"
  run_once: true
  become: false
  check_mode: false
  diff: false
  changed_when: false
  ignore_errors: true
  ignore_unreachable: true
  register: _readiness_copy
