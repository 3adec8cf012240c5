---
- name: Open the firewall to the peers
  gpu_cluster.readiness.internal_dispatch:
    step: cluster_firewall
