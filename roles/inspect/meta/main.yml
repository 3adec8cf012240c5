---
galaxy_info:
  description: Gather each node's facts, find its networks and pool, and judge its health
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
