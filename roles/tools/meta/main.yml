---
galaxy_info:
  description: Place a toolkit with Python and PyTorch on each node, and install perftest where it is missing
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
