---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Plan pings over the Ethernet rails
  gpu_cluster.readiness.internal_decide:
    stage: ping.plan
  run_once: true
  register: _readiness_ping

- name: Ping over the Ethernet rails
  ansible.builtin.include_tasks: ping.yml
  when: _readiness_ping.goes_on
  run_once: "{{ not _readiness_ping.goes_on | default(true) }}"

- name: Pair the nodes for the RDMA test
  gpu_cluster.readiness.internal_decide:
    stage: rdma.begin
  run_once: true
  register: _readiness_round

- name: Look for perftest in an image, where a node has none
  ansible.builtin.include_tasks: image.yml
  when: _readiness_round.asks_images is defined
  run_once: "{{ _readiness_round.asks_images is not defined }}"

- name: Run the first RDMA round
  ansible.builtin.include_tasks: round.yml
  when: _readiness_round.goes_on
  run_once: "{{ not _readiness_round.goes_on | default(true) }}"

- name: End the role
  ansible.builtin.import_tasks: ../../prepare/tasks/after.yml
