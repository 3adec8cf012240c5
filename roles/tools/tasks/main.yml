---
- name: Begin the role
  ansible.builtin.import_tasks: ../../prepare/tasks/before.yml

- name: Plan the inspection
  gpu_cluster.readiness.internal_decide:
    stage: tools.begin
  run_once: true
  register: _readiness_tools

- name: Gather facts where there is a Python (node_facts)
  gpu_cluster.readiness.internal_dispatch:
    module: node_facts
  ignore_errors: true
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: See which nodes answer
  gpu_cluster.readiness.internal_decide:
    stage: tools.survey
  run_once: true
  register: _readiness_tools

- name: Read each node's driver, system and room (internal_shell)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_shell
    step: survey
  ignore_errors: true
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: Choose each pool's toolkit
  gpu_cluster.readiness.internal_decide:
    stage: tools.choose
  run_once: true
  register: _readiness_tools

- name: Build the toolkit, or look into the site's archive
  gpu_cluster.readiness.internal_decide:
    stage: tools.build
  run_once: true
  register: _readiness_tools

- name: Make the toolkit's folder, and find the nodes that share one (internal_shell)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_shell
    step: claim
  ignore_errors: true
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: Choose a node to fill each folder
  gpu_cluster.readiness.internal_decide:
    stage: tools.place
  run_once: true
  register: _readiness_tools

- name: Copy, verify and unpack the toolkit, and switch to it (internal_shell)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_shell
    step: place
  ignore_errors: true
  throttle: "{{ _readiness_tools.at_once | default(0) }}"
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: See whether that worked
  gpu_cluster.readiness.internal_decide:
    stage: tools.adopt
  run_once: true
  register: _readiness_tools

- name: Try the toolkit on every node (internal_shell)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_shell
    step: adopt
  ignore_errors: true
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: Find the nodes that have just got their first Python
  gpu_cluster.readiness.internal_decide:
    stage: tools.inspect_again
  run_once: true
  register: _readiness_tools

- name: Gather their facts (node_facts)
  gpu_cluster.readiness.internal_dispatch:
    module: node_facts
  ignore_errors: true
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: Find the nodes without perftest or the verbs libraries
  gpu_cluster.readiness.internal_decide:
    stage: tools.install_packages
  run_once: true
  register: _readiness_tools

- name: Install what is missing (internal_packages)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_packages
  ignore_errors: true
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: Find the nodes that this run holds
  gpu_cluster.readiness.internal_decide:
    stage: tools.release
  run_once: true
  register: _readiness_tools

- name: Unlock the node (internal_release)
  gpu_cluster.readiness.internal_dispatch:
    module: internal_release
  ignore_errors: true
  run_once: "{{ not _readiness_tools.goes_on | default(true) }}"

- name: Work out the verdict
  gpu_cluster.readiness.internal_decide:
    stage: tools.judge
  run_once: true
  register: _readiness_tools

- name: Publish the verdict as an artifact
  ansible.builtin.set_stats:
    data:
      cluster_readiness:
        verdict: "{{ _readiness_tools.verdict }}"
    aggregate: false
  run_once: true

- name: Give the verdict
  block:
    - name: Fail the nodes that were not equipped
      ansible.builtin.fail:
        msg: Not equipped; see the summary.
      when: inventory_hostname in _readiness_tools.failed_nodes
  always:
    - name: Summary
      gpu_cluster.readiness.internal_decide:
        stage: role.summary
      run_once: true
