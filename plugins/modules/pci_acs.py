#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pci_acs
short_description: Stop PCIe switches from redirecting the peer traffic of GPUs and rails
version_added: 1.0.0
description:
  - Clears SrcValid, ReqRedir, CmpltRedir, UpstreamFwd and EgressCtrl on those of the chosen bridges that redirect peer
    traffic. No other device is written to.
  - Refuses in a virtual machine, while a device is bound to VFIO, and with ConnectX-8 Data Direct.
options:
  rails:
    description:
      - RDMA devices. Chooses the bridges between each of them and the accelerators under the same PCIe switch.
      - This, O(between_gpus) or O(bridges) is required with O(state=applied).
    type: list
    elements: str
  between_gpus:
    description: Choose the bridges between accelerators under the same PCIe switch, as GPUs without NVLink need.
    type: bool
  bridges:
    description: PCI addresses of bridges to choose, wherever they are. Quote them in YAML.
    type: list
    elements: str
  force:
    description:
      - Clear ACS where the module would refuse.
      - With passthrough this lets a guest's device reach the memory of its neighbours.
    type: bool
    default: false
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Clear ACS between the GPUs and four rails
  gpu_cluster.readiness.pci_acs:
    rails: [mlx5_2, mlx5_3, mlx5_5, mlx5_6]
  become: true

- name: Clear ACS between GPUs that have no NVLink
  gpu_cluster.readiness.pci_acs:
    between_gpus: true
  become: true

- name: Clear ACS on two bridges
  gpu_cluster.readiness.pci_acs:
    bridges: ["0000:16:00.0", "0000:16:01.0"]
  become: true

- name: Go back to the values first found
  gpu_cluster.readiness.pci_acs:
    state: restored
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["0000:16:00.0, 0000:16:01.0: 0x001d -> 0x0000"]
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
from ..module_utils._settings.pci_acs import PciAcs


def main() -> None:
    spec = setting_argument_spec(
        rails={"type": "list", "elements": "str"},
        bridges={"type": "list", "elements": "str"},
        between_gpus={"type": "bool"},
        force={"type": "bool", "default": False},
    )
    required_if = [("state", "applied", ("rails", "bridges", "between_gpus"), True)]
    module = AnsibleModule(spec, required_if=required_if, supports_check_mode=True)
    params = module.params
    setting = PciAcs(params["bridges"] or [], params["rails"] or [], params["force"], bool(params["between_gpus"]))
    run_setting(module, setting)


if __name__ == "__main__":
    main()
