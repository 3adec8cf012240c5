---
- name: Write the report
  gpu_cluster.readiness.internal_decide:
    stage: report.write
  run_once: true
  register: _readiness_report

# The summary comes last, so that it is what stays on the screen.
- name: Give the verdict
  block:
    - name: Fail the nodes that are not ready
      ansible.builtin.fail:
        msg: "{{ _readiness_report.unready[inventory_hostname] }}; see the summary."
      when: inventory_hostname in _readiness_report.unready
  always:
    - name: Summary
      gpu_cluster.readiness.internal_decide:
        stage: report.summary
      run_once: true
