---
galaxy_info:
  description: Return each setting to the value first found, and remove the collection's files
  author: gpu_cluster.readiness maintainers
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
