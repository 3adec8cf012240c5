#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: memlock
short_description: Lift the limit on locked memory
version_added: 1.0.0
description:
  - RDMA locks the memory that it uses. This adds a file to C(/etc/security/limits.d), in force from the next login.
  - Where C(slurmd) runs with a limit, a drop-in lifts that too, from the next boot. The daemon is not restarted.
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
  - gpu_cluster.readiness._setting
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Allow unlimited locked memory
  gpu_cluster.readiness.memlock:
  become: true

- name: Remove the files again
  gpu_cluster.readiness.memlock:
    state: restored
  become: true
"""

RETURN = r"""
changes:
  description: One line for each group of targets that changed alike.
  returned: success
  type: list
  elements: str
  sample: ["hard limit, soft limit: 64 KiB -> unlimited"]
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
from ..module_utils._settings.memlock import Memlock


def main() -> None:
    run_setting(AnsibleModule(setting_argument_spec(), supports_check_mode=True), Memlock())


if __name__ == "__main__":
    main()
