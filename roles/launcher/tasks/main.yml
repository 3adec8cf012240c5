---
- name: Plan the round's collective runs
  gpu_cluster.readiness.internal_decide:
    stage: launcher.plan
  run_once: true
  register: _readiness_launch

- name: Prepare the nodes
  ansible.builtin.include_tasks: prepare.yml
  when: _readiness_launch.prepares
  run_once: "{{ not _readiness_launch.prepares | default(true) }}"

- name: Run the collectives (collective_benchmark)
  gpu_cluster.readiness.internal_dispatch:
    module: collective_benchmark
    step: collective_start
  ignore_errors: true

- name: Run them on borrowed partners too
  ansible.builtin.import_tasks: on_partners.yml
  vars: {_readiness_step: collective_start}

- name: Wait for the collectives (collective_benchmark)
  gpu_cluster.readiness.internal_dispatch:
    module: collective_benchmark
    step: collective_collect
  ignore_errors: true

- name: Wait for them on borrowed partners too
  ansible.builtin.import_tasks: on_partners.yml
  vars: {_readiness_step: collective_collect}

- name: Remove the round's keys, sshd and containers (collective_benchmark)
  gpu_cluster.readiness.internal_dispatch:
    module: collective_benchmark
    step: collective_release
  ignore_errors: true
  run_once: "{{ not _readiness_launch.prepares | default(true) }}"

- name: Remove them on borrowed partners too
  ansible.builtin.import_tasks: on_partners.yml
  vars: {_readiness_step: collective_release}
