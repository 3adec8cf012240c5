#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cpu_governor
short_description: Run every CPU with the performance governor
version_added: 1.0.0
description:
  - Sets the governor of every frequency policy through sysfs, so C(cpupower) is not needed.
  - Where C(ondemand.service) is enabled, a drop-in keeps it from undoing the setting at boot.
  - A machine whose kernel does not control CPU frequency is left alone, and that is no failure.
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Use the performance governor
  gpu_cluster.readiness.cpu_governor:
  become: true

- name: Go back to the governors and energy preferences first found
  gpu_cluster.readiness.cpu_governor:
    state: restored
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["policy0 ... policy127 (128): powersave -> performance"]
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

from ..module_utils._settings.cpu_governor import CpuGovernor
from ..module_utils._settings.flow import run_setting, setting_argument_spec


def main() -> None:
    run_setting(AnsibleModule(setting_argument_spec(), supports_check_mode=True), CpuGovernor())


if __name__ == "__main__":
    main()
