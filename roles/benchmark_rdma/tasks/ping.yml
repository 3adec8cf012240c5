---
- name: Ping peers over each Ethernet rail (internal_ping)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_ping
  ignore_errors: true

- name: Judge the pings
  gpu_cluster.readiness.internal_decide:
    stage: ping.judge
  run_once: true
