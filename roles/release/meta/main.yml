---
galaxy_info:
  description: Read the health of the loaded nodes again, and let other runs work on them
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
