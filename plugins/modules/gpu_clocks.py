#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_clocks
short_description: Run NVIDIA GPUs at their highest supported clocks
version_added: 1.0.0
description:
  - Takes the highest memory clock that each GPU supports, and the highest graphics clock that goes with it.
  - A GPU or driver without the chosen kind of clocks is left alone, and that is no failure.
  - The clocks last only with persistence mode, so run M(gpu_cluster.readiness.gpu_persistence) first.
options:
  mode:
    description:
      - V(application) sets the application clocks, which drivers from 590 on no longer have. It lifts a lock that
        this module set.
      - V(lock) holds the graphics clock, also while the GPU is idle. It needs Volta or newer.
      - The driver cannot report a lock. The module goes by its own note, which is void after a reboot or a reload of
        the driver. It cannot see a lock that someone else set or lifted, and a restore leaves the GPU unlocked.
    type: str
    choices: [application, lock]
    default: application
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Raise the application clocks
  gpu_cluster.readiness.gpu_clocks:
  become: true

- name: Lock the graphics clock, on a driver without application clocks
  gpu_cluster.readiness.gpu_clocks:
    mode: lock
  become: true

- name: Go back to the clocks first found
  gpu_cluster.readiness.gpu_clocks:
    state: restored
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["0000:18:00.0: 1593,1155 MHz -> 1593,1410 MHz"]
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
from ..module_utils._settings.gpu_clocks import APPLICATION, LOCK, GpuClocks


def main() -> None:
    spec = setting_argument_spec(mode={"type": "str", "choices": [APPLICATION, LOCK], "default": APPLICATION})
    module = AnsibleModule(spec, supports_check_mode=True)
    run_setting(module, GpuClocks(module.params["mode"]))


if __name__ == "__main__":
    main()
