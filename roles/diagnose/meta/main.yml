---
galaxy_info:
  description: Find the rank that made a job fail, from its logs on every node
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
