---
- name: Clear ACS on the paths of accelerators and rails (pci_acs)
  gpu_cluster.readiness.internal_dispatch:
    module: pci_acs
  ignore_errors: true
  tags: [pci_acs]

- name: Run every CPU with the performance governor (cpu_governor)
  gpu_cluster.readiness.internal_dispatch:
    module: cpu_governor
  ignore_errors: true
  tags: [cpu_governor]

- name: Allow unlimited locked memory (memlock)
  gpu_cluster.readiness.internal_dispatch:
    module: memlock
  ignore_errors: true
  tags: [memlock]

- name: Turn on persistence mode, which the clocks need (gpu_persistence)
  gpu_cluster.readiness.internal_dispatch:
    module: gpu_persistence
  ignore_errors: true
  tags: [gpu_persistence]

- name: Set the highest supported GPU clocks (gpu_clocks)
  gpu_cluster.readiness.internal_dispatch:
    module: gpu_clocks
  ignore_errors: true
  tags: [gpu_clocks]

- name: Load nvidia_peermem where nothing else serves (gpudirect)
  gpu_cluster.readiness.internal_dispatch:
    module: gpudirect
  ignore_errors: true
  tags: [gpudirect]

- name: Turn NUMA balancing off (numa_balancing)
  gpu_cluster.readiness.internal_dispatch:
    module: numa_balancing
  ignore_errors: true
  tags: [numa_balancing]

- name: Set the performance level of the DCUs (dcu_performance_level)
  gpu_cluster.readiness.internal_dispatch:
    module: dcu_performance_level
  ignore_errors: true
  tags: [dcu_performance_level]

- name: Open the firewall to the peers (cluster_firewall)
  gpu_cluster.readiness.internal_dispatch:
    module: cluster_firewall
  ignore_errors: true
  tags: [cluster_firewall]
