#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_dispatch
short_description: Call the module that a stage ordered for a node (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
  - Has a deadline and never fails, so that no node leaves the play. Skips a node without an order.
author: gpu_cluster.readiness maintainers
options:
  step:
    description: The name of the order.
    type: str
    required: true
  node:
    description: Whose order to take, for a delegated task. By default the current host's.
    type: str
"""

EXAMPLES = r"""
- name: Call the module that a stage ordered for a node
  gpu_cluster.readiness.internal_dispatch:
    step: node_facts
"""

RETURN = r""" # """
