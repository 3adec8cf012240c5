---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Plan the search
  gpu_cluster.readiness.internal_decide:
    stage: diagnose.list_logs
  run_once: true

- name: List each node's logs (job_logs)
  gpu_cluster.readiness.internal_dispatch:
    module: job_logs
    step: list_logs
  ignore_errors: true

- name: Give each shared file to one node
  gpu_cluster.readiness.internal_decide:
    stage: diagnose.share_out
  run_once: true

- name: Scan the logs (job_logs)
  gpu_cluster.readiness.internal_dispatch:
    module: job_logs
    step: scan_logs
  ignore_errors: true

- name: Find the root and write the diagnosis
  gpu_cluster.readiness.internal_decide:
    stage: diagnose.conclude
  run_once: true
  register: _readiness_report

- name: Publish the diagnosis
  ansible.builtin.import_role: {name: gpu_cluster.readiness.report, tasks_from: publish, rolespec_validate: false}
