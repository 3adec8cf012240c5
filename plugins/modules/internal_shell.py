#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_shell
short_description: Run the collection's own shell scripts on a node that may have no Python (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
  - It is only a name for M(gpu_cluster.readiness.internal_dispatch), which runs the scripts over the connection itself.
author: gpu_cluster.readiness maintainers
options: {}
"""

EXAMPLES = r"""
- name: Read each node's system and room
  gpu_cluster.readiness.internal_dispatch:
    module: internal_shell
    step: survey
  ignore_errors: true
"""

RETURN = r""" # """
