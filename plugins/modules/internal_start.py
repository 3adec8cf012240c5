#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_start
short_description: Validate every node's variables for a role (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
  - Runs once, on the controller, when a role begins. It starts a run or goes on with the play's.
author: gpu_cluster.readiness maintainers
options:
  inventory:
    description: All nodes of the cluster, including those that C(--limit) leaves out.
    type: list
    elements: str
    required: true
  only:
    description: The one setting that the role is to apply.
    type: str
"""

EXAMPLES = r"""
- name: Validate every node's variables
  gpu_cluster.readiness.internal_start:
    inventory: "{{ groups['all'] }}"
  run_once: true
"""

RETURN = r""" # """
