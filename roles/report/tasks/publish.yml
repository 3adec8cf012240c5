---
# AWX passes artifacts to later jobs as variables, where an undeclared `readiness_` name would stop the run.
- name: Give the result to AWX
  ansible.builtin.set_stats:
    data:
      cluster_readiness: "{{ _readiness_report.artifacts }}"
    aggregate: false
  run_once: true

# An include, because an unreachable host in a run_once task ends the play for all, even when it is ignored.
- name: Keep a copy
  ansible.builtin.include_tasks: copy.yml
  when: _readiness_report.copy_host | default('', true) | length > 0
  run_once: true

# Whatever the verdict: a script that goes on would read an earlier run's files in `latest`.
- name: Fail without the report in its place
  ansible.builtin.fail:
    msg: The report is not in its place in readiness_report_dir; see the summary.
  when: _readiness_report.is_misplaced
  run_once: true
