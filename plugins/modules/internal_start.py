#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_start
short_description: Validate every node's variables and begin a run (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
  - Runs once, on the controller, before any node is touched.
author: gpu_cluster.readiness maintainers
options:
  inventory:
    description: All nodes of the cluster, including those that C(--limit) leaves out.
    type: list
    elements: str
    required: true
  for_merge:
    description: Only read the variables of O(inventory), or of localhost if it is empty, whatever hosts the play has.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Validate every node's variables and begin a run
  gpu_cluster.readiness.internal_start:
    inventory: "{{ groups['all'] }}"
  run_once: true
"""

RETURN = r""" # """
