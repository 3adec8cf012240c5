---
galaxy_info:
  description: Run collectives within each node, in pairs and over each whole pool
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
