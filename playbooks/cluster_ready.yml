---
# One linear play that no node drops out of. The role `prepare` validates the variables of all roles at once,
# which costs one task instead of one for each role and node. Roles run a task once where no node has work in it:
# a task that every node skips still costs a process for each.
- name: Make the cluster ready
  hosts: >-
    {{ query('gpu_cluster.readiness.internal_hosts', readiness_hosts | default('all', true),
    playbook='cluster_ready') }}
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Prepare
      ansible.builtin.import_role: {name: gpu_cluster.readiness.prepare, rolespec_validate: false}
      tags: [always]

    - name: Inspect
      ansible.builtin.import_role: {name: gpu_cluster.readiness.inspect, rolespec_validate: false}
      tags: [always, inspect]

    - name: Fabric
      ansible.builtin.import_role: {name: gpu_cluster.readiness.fabric, rolespec_validate: false}
      tags: [fabric]

    - name: Configure
      ansible.builtin.import_role: {name: gpu_cluster.readiness.configure, rolespec_validate: false}
      tags: [configure]

    # The ladder: a node that fails one step stays out of the later ones.
    - name: DCGM diagnostics
      ansible.builtin.import_role: {name: gpu_cluster.readiness.dcgm, rolespec_validate: false}
      tags: [benchmark, dcgm]

    - name: Framework, matrix products, copies and the vote
      ansible.builtin.import_role: {name: gpu_cluster.readiness.framework, rolespec_validate: false}
      tags: [benchmark, framework]

    - name: Collectives within nodes
      ansible.builtin.import_role:
        name: gpu_cluster.readiness.benchmark_collective
        tasks_from: within_nodes
        rolespec_validate: false
      tags: [benchmark, collective]

    - name: Storage
      ansible.builtin.import_role: {name: gpu_cluster.readiness.storage, rolespec_validate: false}
      tags: [benchmark, storage]

    # With the tags of its three tests, skipping one would leave the others without a partner.
    - name: In a re-check, borrow a partner
      ansible.builtin.import_role: {name: gpu_cluster.readiness.recheck, rolespec_validate: false}
      tags: [always]

    - name: RDMA bandwidth
      ansible.builtin.import_role: {name: gpu_cluster.readiness.benchmark_rdma, rolespec_validate: false}
      tags: [benchmark, rdma]

    - name: Collectives across nodes, and the soak
      ansible.builtin.import_role:
        name: gpu_cluster.readiness.benchmark_collective
        tasks_from: across_nodes
        rolespec_validate: false
      tags: [benchmark, collective]

    - name: Training job
      ansible.builtin.import_role: {name: gpu_cluster.readiness.training, rolespec_validate: false}
      tags: [benchmark, training]

    - name: Give the partner back
      ansible.builtin.import_role: {name: gpu_cluster.readiness.recheck, tasks_from: give_back, rolespec_validate: false}
      tags: [always]

    - name: The fabric after the load
      ansible.builtin.import_role: {name: gpu_cluster.readiness.fabric, tasks_from: after_load, rolespec_validate: false}
      tags: [benchmark, fabric]

    - name: Release
      ansible.builtin.import_role: {name: gpu_cluster.readiness.release, rolespec_validate: false}
      tags: [always]

    - name: Report
      ansible.builtin.import_role: {name: gpu_cluster.readiness.report, rolespec_validate: false}
      tags: [always, report]
