---
- name: Change this wave's nodes
  ansible.builtin.include_tasks: checklist.yml
  when: inventory_hostname in _readiness_wave.nodes
  tags: [always]

- name: See whether that worked
  gpu_cluster.readiness.internal_decide:
    stage: configure.next_wave
  run_once: true
  register: _readiness_wave
  tags: [always]

- name: Go on
  ansible.builtin.include_tasks: "{{ _readiness_wave.nodes | ternary('wave.yml', 'inspect_changed.yml') }}"
  tags: [always]
