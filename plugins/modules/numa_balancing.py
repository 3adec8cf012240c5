#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: numa_balancing
short_description: Turn the kernel's automatic NUMA balancing off
version_added: 1.0.0
description:
  - Sets C(kernel.numa_balancing) to 0, as AMD advises for ROCm and as Hygon's RCCL asks for when it starts.
  - A kernel that has no NUMA balancing is left alone, and that is no failure.
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Turn NUMA balancing off, now and at every boot
  gpu_cluster.readiness.numa_balancing:
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["kernel.numa_balancing: 1 -> 0"]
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
from ..module_utils._settings.numa_balancing import NumaBalancing


def main() -> None:
    run_setting(AnsibleModule(setting_argument_spec(), supports_check_mode=True), NumaBalancing())


if __name__ == "__main__":
    main()
