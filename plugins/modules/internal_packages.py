#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_packages
short_description: Add perftest and the verbs libraries where they are missing, or remove them again (private)
version_added: 1.0.0
description:
  - Used by the collection's own roles. It may change in any release.
  - Works with apt, dnf, yum and zypper. It never upgrades, replaces or removes a package that it did not add.
options:
  state:
    description: Whether to add what is missing of O(parts), or to remove all that was added.
    type: str
    choices: [present, absent]
    default: present
  parts:
    description: What the node is to have.
    type: list
    elements: str
    choices: [perftest, libibverbs, provider]
    default: [perftest, libibverbs, provider]
  timeout_s:
    description: Seconds that one command of the package manager may take.
    type: int
    default: 300
  lock_timeout_s:
    description: Seconds to wait for another process that has the package manager's lock.
    type: int
    default: 120
attributes:
  check_mode:
    description: Fetches no package lists. Only apt can work out the transaction, from the lists that it has.
    support: full
  diff_mode:
    description: Shows no diff.
    support: none
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Add what the rail test needs
  gpu_cluster.readiness.internal_packages:
"""

RETURN = r"""
added:
  description: The packages that were installed, with their dependencies.
  returned: when O(state=present)
  type: list
  elements: str
is_resolved:
  description: False if check mode could not work out the dependencies, so that RV(added) lacks them.
  returned: when O(state=present)
  type: bool
removed:
  description: The packages that were removed.
  returned: when O(state=absent)
  type: list
  elements: str
kept:
  description: The added packages that stay, each with its C(name), the C(cause) and what it is C(needed_by).
  returned: when O(state=absent)
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.errors import BusyError, SettingError
from ..module_utils._base.module import node_argument_spec
from ..module_utils._guard.guard import guard_argument_spec, guard_of
from ..module_utils._settings.packages.installation import Installation
from ..module_utils._settings.packages.manager import when_unlocked
from ..module_utils._settings.packages.parts import PARTS
from ..module_utils._settings.packages.removal import PackageRemoval


def main() -> None:
    spec = node_argument_spec(
        state={"type": "str", "choices": ["present", "absent"], "default": "present"},
        parts={"type": "list", "elements": "str", "choices": list(PARTS), "default": list(PARTS)},
        timeout_s={"type": "int", "default": 300},
        lock_timeout_s={"type": "int", "default": 120},
        **guard_argument_spec(),
    )
    module = AnsibleModule(spec, supports_check_mode=True)
    guard, params = guard_of(module), module.params
    work: Installation | PackageRemoval
    if params["state"] == "present":
        work = Installation(guard, params["parts"], params["timeout_s"])
    else:
        work = PackageRemoval(guard, params["timeout_s"])
    try:
        when_unlocked(lambda: work.run(module.check_mode), params["lock_timeout_s"])
    except BusyError as error:
        module.fail_json(msg=str(error), busy=str(error), **work.result())
    except SettingError as error:
        module.fail_json(msg=str(error), **work.result())
    except OSError as error:
        module.fail_json(msg=f"cannot change the node's packages: {error}", **work.result())
    else:
        module.exit_json(**work.result())


if __name__ == "__main__":
    main()
