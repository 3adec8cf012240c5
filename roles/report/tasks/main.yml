---
- name: Review the waivers and find the failed nodes
  gpu_cluster.readiness.internal_decide:
    stage: report.plan
  run_once: true
  register: _readiness_evidence

- name: Collect evidence for the vendor
  gpu_cluster.readiness.internal_dispatch:
    step: internal_evidence
  run_once: "{{ not _readiness_evidence.goes_on }}"

- name: Write the report
  gpu_cluster.readiness.internal_decide:
    stage: report.write
  run_once: true
  register: _readiness_report

# The summary comes last, so that it is what stays on the screen.
- name: Give the verdict
  block:
    - name: Publish the report
      ansible.builtin.import_tasks: publish.yml

    - name: Fail the nodes that are not ready
      ansible.builtin.fail:
        msg: "{{ _readiness_report.failing[inventory_hostname] }}; see the summary."
      when: inventory_hostname in _readiness_report.failing
      run_once: "{{ not _readiness_report.failing }}"
  always:
    - name: Summary
      gpu_cluster.readiness.internal_decide:
        stage: report.summary
      run_once: true
