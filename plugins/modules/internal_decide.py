#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_decide
short_description: Run one stage of a run on the controller (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
  - A stage reads the nodes' replies, judges them and sends the next calls.
author: gpu_cluster.readiness maintainers
options:
  stage:
    description: The stage, as a key of C(STAGE_FILES) and a function of that file.
    type: str
    required: true
  wave:
    description: The number of the wave, for a stage that serves one.
    type: int
"""

EXAMPLES = r"""
- name: Run one stage of a run on the controller
  gpu_cluster.readiness.internal_decide:
    stage: inspect.judge
  run_once: true
"""

RETURN = r""" # """
