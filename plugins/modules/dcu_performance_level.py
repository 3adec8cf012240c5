#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: dcu_performance_level
short_description: Set the performance level of every Hygon DCU
version_added: 1.0.0
description:
  - Runs C(hy-smi --setperflevel) for each card that is at another level.
  - Healthy cards run at V(auto). No published measurement shows that V(high) speeds up training.
options:
  level:
    description: V(high) holds the clocks at their top, and V(auto) lets the driver choose.
    type: str
    choices: [auto, high]
    default: high
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Hold the clocks of every DCU at their top
  gpu_cluster.readiness.dcu_performance_level:
    level: high
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["DCU0, DCU1: auto -> high"]
files:
  description: The files that were written or removed.
  returned: success
  type: list
  elements: str
busy:
  description: What is using the node.
  returned: when the module failed because the node is busy
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._settings.flow import run_setting, setting_argument_spec
from ..module_utils._settings.performance_level import LEVELS, PerformanceLevel


def main() -> None:
    level = {"type": "str", "choices": list(LEVELS), "default": "high"}
    module = AnsibleModule(setting_argument_spec(level=level), supports_check_mode=True)
    run_setting(module, PerformanceLevel(module.params["level"]))


if __name__ == "__main__":
    main()
