#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_persistence
short_description: Keep the NVIDIA driver attached to idle GPUs
version_added: 1.0.0
description:
  - Turns on persistence mode for every GPU that has one.
  - Without it, a GPU loses its clocks and its power limit whenever its last client exits.
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Turn on persistence mode
  gpu_cluster.readiness.gpu_persistence:
  become: true

- name: Go back to the mode first found
  gpu_cluster.readiness.gpu_persistence:
    state: restored
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["0000:18:00.0, 0000:2a:00.0: off -> on"]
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
from ..module_utils._settings.gpu_persistence import GpuPersistence


def main() -> None:
    run_setting(AnsibleModule(setting_argument_spec(), supports_check_mode=True), GpuPersistence())


if __name__ == "__main__":
    main()
