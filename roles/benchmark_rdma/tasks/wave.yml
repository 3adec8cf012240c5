---
- name: Start the RDMA test
  gpu_cluster.readiness.internal_dispatch:
    step: rdma_start_{{ _readiness_wave_number }}

- name: Start the RDMA test on borrowed partners
  gpu_cluster.readiness.internal_dispatch:
    step: rdma_start_{{ _readiness_wave_number }}
    node: "{{ item }}"
  delegate_to: "{{ item }}"
  delegate_facts: true
  loop: "{{ _readiness_recheck.partners | default([]) }}"
  run_once: true

- name: Wait for each rail's bandwidth
  gpu_cluster.readiness.internal_dispatch:
    step: rdma_collect_{{ _readiness_wave_number }}

- name: Wait for the borrowed partners
  gpu_cluster.readiness.internal_dispatch:
    step: rdma_collect_{{ _readiness_wave_number }}
    node: "{{ item }}"
  delegate_to: "{{ item }}"
  delegate_facts: true
  loop: "{{ _readiness_recheck.partners | default([]) }}"
  run_once: true
