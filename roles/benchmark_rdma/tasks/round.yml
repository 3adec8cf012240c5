---
# Each wave is an include of its own, which costs nothing on the nodes that are not in it.
- name: Run the waves of an RDMA round, one after another
  ansible.builtin.include_tasks: wave.yml
  loop: "{{ (_readiness_round.waves | from_json).get(inventory_hostname, []) }}"
  loop_control:
    loop_var: _readiness_wave_number

- name: Judge the rails, and plan retests
  gpu_cluster.readiness.internal_decide:
    stage: rdma.next_round
  run_once: true
  register: _readiness_round

- name: Run another RDMA round
  ansible.builtin.include_tasks: round.yml
  when: _readiness_round.goes_on
  run_once: "{{ not _readiness_round.goes_on | default(true) }}"
