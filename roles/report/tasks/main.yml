---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Review the waivers and find the failed nodes
  gpu_cluster.readiness.internal_decide:
    stage: report.plan
  run_once: true
  register: _readiness_evidence

- name: Collect evidence for the vendor (internal_evidence)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_evidence
  ignore_errors: true
  run_once: "{{ not _readiness_evidence.goes_on | default(true) }}"

- name: Write the report
  gpu_cluster.readiness.internal_decide:
    stage: report.write
  run_once: true
  register: _readiness_report

# The summary comes last, so that it is what stays on the screen.
- name: Give the verdict
  block:
    - name: Set readiness_node
      ansible.builtin.include_tasks:
        file: ../../prepare/tasks/describe.yml
        apply: {tags: [always]}
      when: not _readiness_run.is_alone | default(false)
      run_once: "{{ _readiness_run.is_alone | default(false) }}"

    - name: Publish the report
      ansible.builtin.import_tasks: publish.yml

    - name: Fail the nodes that are not ready
      ansible.builtin.fail:
        msg: "{{ _readiness_report.failing[inventory_hostname] }}; see the summary."
      when: inventory_hostname in _readiness_report.failing
      run_once: "{{ not _readiness_report.failing | default(true) }}"
  always:
    - name: Summary
      gpu_cluster.readiness.internal_decide:
        stage: role.summary
      run_once: true
