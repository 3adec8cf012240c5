---
- name: Start the RDMA test (rdma_bandwidth)
  gpu_cluster.readiness.internal_dispatch:
    module: rdma_bandwidth
    step: rdma_start
    wave: "{{ _readiness_wave_number }}"
  ignore_errors: true

- name: Start the RDMA test on borrowed partners (rdma_bandwidth)
  gpu_cluster.readiness.internal_dispatch:
    module: rdma_bandwidth
    step: rdma_start
    wave: "{{ _readiness_wave_number }}"
    node: "{{ item }}"
  ignore_errors: true
  delegate_to: "{{ item }}"
  delegate_facts: true
  loop: "{{ _readiness_recheck.partners | default([]) }}"
  run_once: true

- name: Wait for each rail's bandwidth (rdma_bandwidth)
  gpu_cluster.readiness.internal_dispatch:
    module: rdma_bandwidth
    step: rdma_collect
    wave: "{{ _readiness_wave_number }}"
  ignore_errors: true

- name: Wait for the borrowed partners (rdma_bandwidth)
  gpu_cluster.readiness.internal_dispatch:
    module: rdma_bandwidth
    step: rdma_collect
    wave: "{{ _readiness_wave_number }}"
    node: "{{ item }}"
  ignore_errors: true
  delegate_to: "{{ item }}"
  delegate_facts: true
  loop: "{{ _readiness_recheck.partners | default([]) }}"
  run_once: true
