---
- name: Give the partners back
  when: _readiness_recheck.partners | default([]) | length > 0
  run_once: true
  block:
    - name: Find the partners that were loaded
      gpu_cluster.readiness.internal_decide:
        stage: recheck.read_health

    - name: Read their health again (node_facts)
      gpu_cluster.readiness.internal_dispatch:
        module: node_facts
        node: "{{ item }}"
      ignore_errors: true
      delegate_to: "{{ item }}"
      delegate_facts: true
      loop: "{{ _readiness_recheck.partners | default([]) }}"

    - name: Take the partners out of the run
      gpu_cluster.readiness.internal_decide:
        stage: recheck.give_back

    - name: Unlock the partners (internal_release)
      gpu_cluster.readiness.internal_dispatch:
        module: internal_release
        node: "{{ item }}"
      ignore_errors: true
      delegate_to: "{{ item }}"
      delegate_facts: true
      loop: "{{ _readiness_recheck.partners | default([]) }}"
