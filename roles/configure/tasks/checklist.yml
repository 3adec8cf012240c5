---
- name: ACS
  ansible.builtin.import_tasks: pci_acs.yml
  tags: [pci_acs]

- name: CPU governor
  ansible.builtin.import_tasks: cpu_governor.yml
  tags: [cpu_governor]

- name: Locked memory
  ansible.builtin.import_tasks: memlock.yml
  tags: [memlock]

- name: Persistence mode, which the clocks need
  ansible.builtin.import_tasks: gpu_persistence.yml
  tags: [gpu_persistence]

- name: GPU clocks
  ansible.builtin.import_tasks: gpu_clocks.yml
  tags: [gpu_clocks]

- name: GPUDirect RDMA
  ansible.builtin.import_tasks: gpudirect.yml
  tags: [gpudirect]

- name: NUMA balancing
  ansible.builtin.import_tasks: numa_balancing.yml
  tags: [numa_balancing]

- name: DCU performance level
  ansible.builtin.import_tasks: dcu_performance_level.yml
  tags: [dcu_performance_level]

- name: Firewall
  ansible.builtin.import_tasks: cluster_firewall.yml
  tags: [cluster_firewall]
