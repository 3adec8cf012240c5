---
- name: Get the image, and ask its perftest what it can do (rdma_bandwidth)
  gpu_cluster.readiness.internal_dispatch:
    module: rdma_bandwidth
    step: rdma_image
  ignore_errors: true

- name: Ask the image on borrowed partners too (rdma_bandwidth)
  gpu_cluster.readiness.internal_dispatch:
    module: rdma_bandwidth
    step: rdma_image
    node: "{{ item }}"
  ignore_errors: true
  delegate_to: "{{ item }}"
  delegate_facts: true
  loop: "{{ _readiness_recheck.partners | default([]) }}"
  run_once: true

- name: Pair the nodes that have perftest
  gpu_cluster.readiness.internal_decide:
    stage: rdma.begin
  run_once: true
  register: _readiness_round

- name: Look in the next image
  ansible.builtin.include_tasks: image.yml
  when: _readiness_round.asks_images is defined
  run_once: "{{ _readiness_round.asks_images is not defined }}"
