---
galaxy_info:
  description: Measure every rail between pairs of nodes, and name the slow part
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
