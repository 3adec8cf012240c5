---
- name: Validate the variables
  gpu_cluster.readiness.internal_start:
    inventory: "{{ query('ansible.builtin.inventory_hostnames', readiness_hosts | default('all', true)) }}"
  run_once: true
  register: _readiness_run

- name: Find out where the parts are
  gpu_cluster.readiness.internal_decide:
    stage: merge.plan
  run_once: true
  register: _readiness_parts

- name: Fetch the parts
  ansible.builtin.include_tasks: fetch.yml
  when: _readiness_parts.host | length > 0
  run_once: true

- name: Compare the nodes and write the report
  gpu_cluster.readiness.internal_decide:
    stage: merge.write
  run_once: true
  register: _readiness_report

- name: Give the verdict
  block:
    - name: Publish the report
      ansible.builtin.import_role: {name: gpu_cluster.readiness.report, tasks_from: publish, rolespec_validate: false}
  always:
    - name: Summary
      gpu_cluster.readiness.internal_decide:
        stage: role.summary
      run_once: true

    - name: Give the result to later plays
      ansible.builtin.import_tasks: ../../report/tasks/share.yml
