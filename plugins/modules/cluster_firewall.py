#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cluster_firewall
short_description: Let a cluster's nodes through each other's firewalls
version_added: 1.0.0
description:
  - Admits the peers wherever ufw, firewalld, nftables or iptables turns them away, at run time and after a reboot.
    A node that admits them already is not changed.
  - Nothing is flushed or reloaded, and the rules of Docker and Kubernetes stay in place.
  - After a change the controller logs in again over a new connection. If it cannot, the node undoes the change.
options:
  mode:
    description:
      - V(trust_peers) admits O(peers) on every port.
      - V(disable) switches ufw and firewalld off, and makes nftables and iptables accept every incoming connection.
      - V(leave) changes nothing.
    type: str
    choices: [trust_peers, disable, leave]
    default: trust_peers
  peers:
    description: IPv4 and IPv6 addresses and networks. Required for O(mode=trust_peers).
    type: list
    elements: str
  former_peers:
    description: Addresses and networks that an earlier call added, to stop admitting unless they are among O(peers).
    type: list
    elements: str
    default: []
  roster:
    description:
      - A note to keep with the rules, which M(gpu_cluster.readiness.node_facts) returns. Without it the last one stays.
      - The role C(configure) notes here which node each address belongs to, so leave it unset where that role runs.
    type: str
  prune:
    description: Stop admitting whoever was added by an earlier call and is not among O(peers).
    type: bool
    default: false
  state:
    description:
      - V(applied) records what it is about to change, carries out O(mode) and reads the result back.
      - V(restored) removes every peer, and switches on again what V(disable) switched off.
        If the node has lost its record, our rules are found by their marks.
      - V(confirmed) keeps a change that is waiting for the controller. The module's action sends this by itself.
    type: str
    choices: [applied, restored, confirmed]
    default: applied
  confirm_within_s:
    description:
      - How long the node waits for the controller's new connection before it undoes the change.
      - With V(0), and over a local connection, the change is kept at once.
    type: int
    default: 60
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
attributes:
  check_mode:
    description: Reports what would change, and writes nothing.
    support: full
  diff_mode:
    description: Shows whom each set of rules trusts, before and after.
    support: full
  idempotent:
    description: A second run changes nothing.
    support: full
  action:
    description: An action plugin on the controller makes the new connection and confirms the change.
    support: full
notes:
  - Needs root, also in check mode.
  - firewalld gets at most 2500 rules. For more peers than that, name their networks.
  - Fails without a change, and returns RV(busy), if the node is in use.
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Admit two nodes and a rail network
  gpu_cluster.readiness.cluster_firewall:
    peers: [192.0.2.11, 192.0.2.12, 198.51.100.0/24]
  become: true

- name: Switch the firewall off
  gpu_cluster.readiness.cluster_firewall:
    mode: disable
  become: true

- name: Go back to the rules first found
  gpu_cluster.readiness.cluster_firewall:
    state: restored
  become: true
"""

RETURN = r"""
changes:
  description: One line for each set of rules, file or service that changed.
  returned: success
  type: list
  elements: str
  sample: ["ufw: trusts nobody -> trusts 192.0.2.11/32, 192.0.2.12/32"]
unknown:
  description: What only the node's record could tell. It matters if the node had a record and lost it.
  returned: with O(state=restored)
  type: list
  elements: str
  sample: ["ufw stays off, since it is not known whether it was on"]
busy:
  description: What is using the node.
  returned: when the module failed because the node is busy
  type: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.errors import BusyError, SettingError
from ..module_utils._base.module import node_argument_spec
from ..module_utils._guard.guard import guard_argument_spec, guard_of
from ..module_utils._settings.firewall import firewalld, transaction
from ..module_utils._settings.firewall.addresses import Addresses


def _goal(params: dict[str, Any]) -> transaction.FirewallGoal:
    if params["mode"] == "disable":
        return transaction.DISABLE
    if params["peers"] is None:
        raise SettingError("mode trust_peers needs the option peers")
    try:
        peers, former = (Addresses.of(peer.strip() for peer in params[name]) for name in ("peers", "former_peers"))
    except ValueError as error:
        raise SettingError(f"peers must be addresses or networks: {error}") from error
    return transaction.trust_peers(peers, params["prune"], former, params["roster"] and params["roster"].strip())


def _work(module: Any) -> dict[str, Any]:
    params, guard = module.params, guard_of(module)
    if params["confirm_within_s"] < 0:
        raise SettingError("confirm_within_s must not be negative")
    result = transaction.FirewallOutcome().as_result()
    if params["state"] == "confirmed":
        if not module.check_mode:
            transaction.confirm(guard.host)
    elif params["state"] == "restored":
        result = transaction.restore(guard, module.check_mode, params["confirm_within_s"])
    elif params["mode"] != "leave":
        result = transaction.carry_out(guard, _goal(params), module.check_mode, params["confirm_within_s"]).as_result()
    if not module.check_mode and (result["changed"] or params["state"] == "confirmed"):
        firewalld.update_list(guard.host)
    return result


def main() -> None:
    spec = node_argument_spec(
        mode={"type": "str", "choices": ["trust_peers", "disable", "leave"], "default": "trust_peers"},
        peers={"type": "list", "elements": "str"},
        former_peers={"type": "list", "elements": "str", "default": []},
        roster={"type": "str"},
        prune={"type": "bool", "default": False},
        state={"type": "str", "choices": ["applied", "restored", "confirmed"], "default": "applied"},
        confirm_within_s={"type": "int", "default": 60},
        **guard_argument_spec(),
    )
    module = AnsibleModule(spec, supports_check_mode=True)
    try:
        result = _work(module)
    except BusyError as error:
        module.fail_json(msg=f"cluster_firewall: the node is busy, so nothing was changed: {error}", busy=str(error))
    except (SettingError, OSError) as error:
        module.fail_json(msg=f"cluster_firewall: {error}")
    else:
        module.exit_json(**result)


if __name__ == "__main__":
    main()
