---
- name: Ask for the wave's collectives
  gpu_cluster.readiness.internal_decide:
    stage: collective.start_wave
    wave: "{{ _readiness_wave_number }}"
  run_once: true

- name: Launch them
  ansible.builtin.import_role: {name: gpu_cluster.readiness.launcher, rolespec_validate: false}
