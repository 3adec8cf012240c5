---
galaxy_info:
  description: Join the reports of a cluster's parts, and compare their nodes
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
