---
- name: Write to the host that keeps the reports
  delegate_to: "{{ _readiness_report.copy_host }}"
  become: false
  check_mode: false
  diff: false
  # The last task says in plain words that the report is lost.
  ignore_errors: true
  ignore_unreachable: true
  vars:
    _readiness_copy_path: "{{ _readiness_report.copy_dir }}/{{ _readiness_report.folder | basename }}"
  block:
    - name: Make the folders of the private files  # noqa: risky-file-permissions
      ansible.builtin.file:
        path: "{{ _readiness_copy_path }}/{{ item | dirname }}"
        state: directory
      loop: "{{ _readiness_report.private_files }}"
      changed_when: false

    # `copy` opens a new file to everybody for a moment, but keeps the mode of one that it replaces.
    - name: Create the private files empty
      ansible.builtin.file:
        path: "{{ _readiness_copy_path }}/{{ item }}"
        state: touch
        mode: "0600"
      loop: "{{ _readiness_report.private_files }}"
      changed_when: false
      register: _readiness_private

    - name: Copy the report to the host that keeps it
      ansible.builtin.copy:
        src: "{{ _readiness_report.folder }}"
        dest: "{{ _readiness_report.copy_dir }}/"
        mode: preserve
      when: _readiness_private is not failed and _readiness_private is not unreachable
      changed_when: false
      register: _readiness_copy

- name: Fail without the copy
  ansible.builtin.fail:
    msg: The report was not copied to {{ _readiness_report.copy_host }}.
  when: _readiness_copy is skipped or _readiness_copy is failed or _readiness_copy is unreachable
