#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_sweep
short_description: Remove the files and clock locks that a lost record listed (private)
version_added: 1.0.0
description:
  - Used by the role C(restore). It may change in any release.
attributes:
  check_mode:
    description: Reports what would be removed.
    support: full
  diff_mode:
    description: Lists what is removed.
    support: full
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
author: gpu_cluster.readiness maintainers
"""

EXAMPLES = r"""
- name: Remove what no record lists
  gpu_cluster.readiness.internal_sweep:
"""

RETURN = r"""
removed:
  description: The files and clock locks.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.errors import BusyError, SettingError
from ..module_utils._base.module import node_argument_spec
from ..module_utils._guard.guard import guard_argument_spec, guard_of
from ..module_utils._settings.release import sweep


def main() -> None:
    module = AnsibleModule(node_argument_spec(**guard_argument_spec()), supports_check_mode=True)
    try:
        removed = sweep(guard_of(module), module.check_mode)
    except BusyError as error:
        module.fail_json(msg=str(error), busy=str(error))
    except (SettingError, OSError) as error:
        module.fail_json(msg=f"cannot remove what the lost record listed: {error}")
    else:
        diff = {"before": "".join(f"{item}\n" for item in removed), "after": ""}
        module.exit_json(changed=bool(removed), removed=removed, diff=diff)


if __name__ == "__main__":
    main()
