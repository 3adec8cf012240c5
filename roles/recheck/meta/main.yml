---
galaxy_info:
  description: In a re-check, borrow a good node for the tests across nodes
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
