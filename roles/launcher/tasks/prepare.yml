---
- name: Get the container image (collective_benchmark)
  gpu_cluster.readiness.internal_dispatch:
    module: collective_benchmark
    step: collective_image
  ignore_errors: true
  run_once: "{{ not _readiness_launch.loads_images | default(true) }}"

- name: Get it on borrowed partners too
  ansible.builtin.import_tasks: on_partners.yml
  vars: {_readiness_step: collective_image}

- name: Choose the groups that have their image
  gpu_cluster.readiness.internal_decide:
    stage: launcher.prepare_heads
  run_once: true
  when: _readiness_launch.loads_images

- name: Make a key on the head of each group (collective_benchmark)
  gpu_cluster.readiness.internal_dispatch:
    module: collective_benchmark
    step: collective_heads
  ignore_errors: true

- name: Make it on borrowed partners too
  ansible.builtin.import_tasks: on_partners.yml
  vars: {_readiness_step: collective_heads}

- name: Hand each head's public key to its group
  gpu_cluster.readiness.internal_decide:
    stage: launcher.prepare_members
  run_once: true

- name: Prepare the other nodes of each group (collective_benchmark)
  gpu_cluster.readiness.internal_dispatch:
    module: collective_benchmark
    step: collective_members
  ignore_errors: true

- name: Prepare them on borrowed partners too
  ansible.builtin.import_tasks: on_partners.yml
  vars: {_readiness_step: collective_members}

- name: Hand each head its group
  gpu_cluster.readiness.internal_decide:
    stage: launcher.start
  run_once: true
