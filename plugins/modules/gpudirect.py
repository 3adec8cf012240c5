#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpudirect
short_description: Let RDMA adapters reach the memory of NVIDIA GPUs
version_added: 1.0.0
description:
  - Loads the kernel module C(nvidia_peermem), unless DMA-BUF or C(nv_peer_mem) already serves.
  - Leaves the modules alone where the GPU Operator manages the driver.
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Enable GPUDirect RDMA
  gpu_cluster.readiness.gpudirect:
  become: true

- name: Unload the module if it was not loaded at first
  gpu_cluster.readiness.gpudirect:
    state: restored
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["nvidia_peermem: not loaded -> loaded"]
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
from ..module_utils._settings.gpudirect import GpuDirect


def main() -> None:
    run_setting(AnsibleModule(setting_argument_spec(), supports_check_mode=True), GpuDirect())


if __name__ == "__main__":
    main()
