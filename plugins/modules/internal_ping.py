#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_ping
short_description: Ping other nodes over each Ethernet rail (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - gpu_cluster.readiness._node
attributes:
  check_mode:
    description: Can run in check mode.
    support: none
  diff_mode:
    description: Returns what it changed.
    support: none
    details: It changes nothing.
options:
  tool:
    description: The program that sends. V(hccn_tool) is for the ports of Ascend NPUs.
    type: str
    choices: [ping, hccn_tool]
    default: ping
  pings:
    description: What to send.
    type: list
    elements: dict
    required: true
    suboptions:
      device:
        description: The rail's device, such as V(mlx5_0) or V(NPU3).
        type: str
        required: true
      peer:
        description: The address to ping.
        type: str
        required: true
      interface:
        description: The interface to send from. For V(ping).
        type: str
      address:
        description: The address to send from. For V(ping).
        type: str
      payload_bytes:
        description: The size that must pass without being fragmented. For V(ping).
        type: int
"""

EXAMPLES = r"""
- name: Send a packet as large as RoCE's largest
  gpu_cluster.readiness.internal_ping:
    pings:
      - {device: mlx5_0, interface: ens1np0, address: 192.0.2.11, peer: 192.0.2.12, payload_bytes: 4132}
"""

RETURN = r"""
outcomes:
  description: For each of O(pings), its C(state), its C(command), and the C(reason) if nothing was sent.
  returned: success
  type: list
  elements: dict
"""

from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.module import host_of, node_argument_spec
from ..module_utils._benchmarks.ping import Ping, from_interfaces, from_own_ports
from ..module_utils._vendors.registry import OWN_PORTS


def main() -> None:
    ping = {
        "device": {"type": "str", "required": True},
        "peer": {"type": "str", "required": True},
        "interface": {"type": "str"},
        "address": {"type": "str"},
        "payload_bytes": {"type": "int"},
    }
    module = AnsibleModule(
        node_argument_spec(
            tool={"type": "str", "choices": ["ping", *OWN_PORTS], "default": "ping"},
            pings={"type": "list", "elements": "dict", "required": True, "options": ping},
        )
    )
    host, pings = host_of(module), [Ping(**entry) for entry in module.params["pings"]]
    ports = OWN_PORTS.get(module.params["tool"])
    outcomes = from_own_ports(host, ports, pings) if ports else from_interfaces(host, pings)
    module.exit_json(changed=False, outcomes=[asdict(outcome) for outcome in outcomes])


if __name__ == "__main__":
    main()
