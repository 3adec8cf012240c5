---
- name: Copy the report to the host that keeps it
  ansible.builtin.copy:
    src: "{{ _readiness_report.folder }}"
    dest: "{{ _readiness_report.copy_dir }}/"
    mode: preserve
  delegate_to: "{{ _readiness_report.copy_host }}"
  become: false
  check_mode: false
  diff: false
  changed_when: false
  # The next task says in plain words that the report is lost.
  ignore_errors: true
  ignore_unreachable: true
  register: _readiness_copy

- name: Fail without the copy
  ansible.builtin.fail:
    msg: The report was not copied to {{ _readiness_report.copy_host }}.
  when: _readiness_copy is failed or _readiness_copy is unreachable
