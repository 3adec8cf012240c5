# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: internal_strategy
short_description: The strategy of a play (private)
version_added: 1.0.0
description:
  - Private to this collection's playbooks. It may change or go away in any release.
  - The playbooks need all hosts to take each task together. So this is the configured strategy if it is a linear one,
    such as Mitogen's C(mitogen_linear), and otherwise C(linear).
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Make the cluster ready
  hosts: all
  strategy: "{{ lookup('gpu_cluster.readiness.internal_strategy') }}"
"""

RETURN = r"""
_raw:
  description: The strategy's name.
  type: list
  elements: str
"""

from typing import Any

from ansible import constants
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms: Any, variables: Any = None, **kwargs: Any) -> list[str]:
        configured = str(constants.DEFAULT_STRATEGY)
        return [configured if configured.endswith("linear") else "linear"]
