---
- name: Run the waves of a collective round, one after another
  ansible.builtin.include_tasks: wave.yml
  loop: "{{ (_readiness_round.waves | from_json).get(inventory_hostname, []) }}"
  loop_control:
    loop_var: _readiness_wave_number

- name: Prove and judge the collectives, and plan the next round
  gpu_cluster.readiness.internal_decide:
    stage: collective.next_round
  run_once: true
  register: _readiness_round

- name: Run another collective round
  ansible.builtin.include_tasks: round.yml
  when: _readiness_round.goes_on
  run_once: "{{ not _readiness_round.goes_on | default(true) }}"
