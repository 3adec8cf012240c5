---
# These tasks serve the tag of every setting, hence `always`. The plan leaves out the settings that are not selected.
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml
  tags: [always]

- name: Plan the changes
  gpu_cluster.readiness.internal_decide:
    stage: configure.plan
  run_once: true
  register: _readiness_wave
  tags: [always]

- name: Make the changes
  ansible.builtin.include_tasks: wave.yml
  when: _readiness_wave.goes_on
  run_once: "{{ not _readiness_wave.goes_on | default(true) }}"
  tags: [always]

- name: End the role
  ansible.builtin.import_tasks: ../../prepare/tasks/after.yml
  tags: [always]
