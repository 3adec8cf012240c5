#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_evidence
short_description: Collect a failed node's raw tool outputs and kernel log lines (private)
version_added: 1.0.0
description:
  - Private to this collection's roles. It may change or go away in any release.
  - It only reads. Process lists, and kernel log lines that are not about hardware, never leave the node.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - gpu_cluster.readiness._node
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Returns what it changed.
    support: none
    details: It changes nothing.
"""

EXAMPLES = r"""
- name: Collect evidence for the vendor
  gpu_cluster.readiness.internal_evidence:
  become: true
"""

RETURN = r"""
evidence:
  description: The outputs and the log, as compressed JSON in base64.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.module import host_of, node_argument_spec
from ..module_utils._evidence import collect, pack


def main() -> None:
    module = AnsibleModule(node_argument_spec(), supports_check_mode=True)
    module.exit_json(changed=False, evidence=pack(collect(host_of(module))))


if __name__ == "__main__":
    main()
