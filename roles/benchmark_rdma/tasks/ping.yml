---
- name: Ping peers over each Ethernet rail
  gpu_cluster.readiness.internal_dispatch:
    step: ping

- name: Judge the pings
  gpu_cluster.readiness.internal_decide:
    stage: ping.judge
  run_once: true
