---
namespace: gpu_cluster
name: readiness
version: 1.0.0
readme: README.md
authors: [gpu_cluster.readiness maintainers]
description: Check, tune and benchmark a GPU cluster, and name the part at fault.
license: [GPL-3.0-or-later]
tags: [infrastructure, linux, networking, gpu, hpc, nccl, infiniband]
# Galaxy requires this key. Set it to where the repository is hosted before publishing.
repository: https://git.example/gpu_cluster/readiness
dependencies: {}
# The build does not read .gitignore, and would pack a private inventory or a report.
build_ignore:
  - ".*"
  - "*.tar.gz"
  - "*.egg-info"
  - "*.csv"
  - "*.log"
  - "*.whl"
  - ansible.cfg
  - build
  - cluster_drain.yml
  - cluster_ready.yml
  - cluster_restore.yml
  - cluster_tools.yml
  - cluster_watch.yml
  - collections
  - copied
  - diagnose_job.yml
  - expect.yml
  - extensions
  - group_vars
  - host_vars
  - hosts*
  - inventory
  - inventory.ini
  - inventory.y*ml
  - make
  - Makefile
  - merge_reports.yml
  - parts
  - pyproject.toml
  - reports
  - requirements-dev.txt
  - tests/benchmarks
  - tests/command_lines
  - tests/docs
  - tests/integration
  - tests/job_cases
  - tests/lab
  - tests/packaging
  - tests/services
  - tests/support
  - tests/toolkit
  - tests/unit
  - tests/vm
  - tools
  - wheels
