#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_slurm
short_description: List Slurm's nodes, or drain and resume some of them (private)
version_added: 1.0.0
description:
  - Used by the role C(drain). It may change in any release.
attributes:
  check_mode:
    description: Lists the nodes, and updates none.
    support: full
  diff_mode:
    description: Returns what it changed.
    support: none
extends_documentation_fragment:
  - gpu_cluster.readiness._node
author: gpu_cluster.readiness maintainers
options:
  updates:
    description: The nodes to change. Without any, all nodes are listed.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: Slurm's name for the node.
        type: str
        required: true
      reason:
        description: Why it is drained. Without one, it is resumed.
        type: str
      reason_then:
        description: The reason that it must still have, if it had one.
        type: str
"""

EXAMPLES = r"""
- name: List the nodes
  gpu_cluster.readiness.internal_slurm:
"""

RETURN = r"""
nodes:
  description: Each node's name, host name, address, states and reason.
  returned: without updates
  type: list
  elements: dict
problems:
  description: What went wrong, by node.
  returned: with updates
  type: dict
"""

from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.errors import SettingError
from ..module_utils._base.module import host_of, node_argument_spec
from ..module_utils._settings import slurm_nodes


def main() -> None:
    fields = {"name": {"type": "str", "required": True}, "reason": {"type": "str"}, "reason_then": {"type": "str"}}
    spec = node_argument_spec(updates={"type": "list", "elements": "dict", "default": [], "options": fields})
    module = AnsibleModule(spec, supports_check_mode=True)
    updates = [slurm_nodes.SlurmUpdate(**it) for it in module.params["updates"]]
    try:
        if updates and not module.check_mode:
            problems = slurm_nodes.apply(host_of(module), updates)
            module.exit_json(changed=len(problems) < len(updates), problems=problems)
        module.exit_json(changed=False, nodes=[asdict(node) for node in slurm_nodes.read(host_of(module))])
    except SettingError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
