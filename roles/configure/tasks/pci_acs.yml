---
- name: Clear ACS between accelerators and rails
  gpu_cluster.readiness.internal_dispatch:
    step: pci_acs
