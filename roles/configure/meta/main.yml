---
galaxy_info:
  description: Apply the settings that the facts show to be wrong
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
