---
- name: Plan the inspection
  gpu_cluster.readiness.internal_decide:
    stage: inspect.plan
  run_once: true

- name: Gather accelerator, fabric, PCI, CPU and software facts (node_facts)
  gpu_cluster.readiness.internal_dispatch:
    module: node_facts
  ignore_errors: true

- name: Find rails and pools, and judge each node's health
  gpu_cluster.readiness.internal_decide:
    stage: inspect.judge
  run_once: true
