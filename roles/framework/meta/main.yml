---
galaxy_info:
  description: Compute on every device with the training team's framework, and judge results and speed
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
