---
galaxy_info:
  description: Inspect nodes that may be at work, and find what is new since the last run
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
