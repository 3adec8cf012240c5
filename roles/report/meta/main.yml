---
galaxy_info:
  description: Write the report, print the summary and fail the nodes that are not ready
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
