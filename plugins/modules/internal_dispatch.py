#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_dispatch
short_description: Call the module that a stage sent to a node (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
  - Has a deadline, and skips a node that was sent no such call. With C(-v) it shows the arguments and the result.
  - Its tasks ignore errors, so that no node leaves the play. The next stage reads the failure.
author: gpu_cluster.readiness maintainers
options:
  module:
    description: The module to call.
    type: str
    required: true
  step:
    description: Which of several uses of the module is meant.
    type: str
  wave:
    description: The number of the wave, where calls for several are sent at once.
    type: int
  node:
    description: Whose call to make, for a delegated task. By default the current host's.
    type: str
"""

EXAMPLES = r"""
- name: Gather the facts
  gpu_cluster.readiness.internal_dispatch:
    module: node_facts
  ignore_errors: true
"""

RETURN = r""" # """
