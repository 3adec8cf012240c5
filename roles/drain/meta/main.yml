---
galaxy_info:
  description: Tell Slurm and Kubernetes what the latest report says
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
