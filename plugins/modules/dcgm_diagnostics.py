#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: dcgm_diagnostics
short_description: Run NVIDIA's DCGM diagnostics
version_added: 1.0.0
description:
  - Runs C(dcgmi diag), of DCGM 2 to 4, and returns a result for each test and GPU.
  - A failed test does not fail the task.
  - On a node that is in use no load starts, and one that has started is stopped.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Starts nothing, and returns no results.
  diff_mode:
    description: Returns what it changed.
    support: none
    details: It changes nothing.
options:
  level:
    description: DCGM's run level, from seconds at V(1) to hours at V(4).
    type: int
    choices: [1, 2, 3, 4]
    default: 1
"""

EXAMPLES = r"""
- name: Run the medium diagnostics
  gpu_cluster.readiness.dcgm_diagnostics:
    level: 2
  register: diagnosis
  failed_when: diagnosis.reason is not none or diagnosis.tests | selectattr('status', 'eq', 'fail') | length > 0
"""

RETURN = r"""
tests:
  description:
    - One entry for each test and GPU. C(status) is V(pass), V(warn), V(fail) or V(skip).
    - A GPU that DCGM fails only for the error of another has V(skip).
  returned: always
  type: list
  elements: dict
  sample: [{test: memory, gpu: GPU0, status: pass, message: "", category: Hardware}]
reason:
  description: Why DCGM gave no results, or null.
  returned: always
  type: str
busy:
  description: Who is using the node, or null.
  returned: always
  type: str
"""

from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.module import node_argument_spec
from ..module_utils._benchmarks.dcgm import LONGEST_S, DcgmResult, diagnose
from ..module_utils._guard.guard import guard_argument_spec, guard_of


def main() -> None:
    level = {"type": "int", "choices": list(LONGEST_S), "default": 1}
    module = AnsibleModule(node_argument_spec(level=level, **guard_argument_spec()), supports_check_mode=True)
    diagnosis = DcgmResult() if module.check_mode else diagnose(guard_of(module), module.params["level"])
    module.exit_json(changed=False, **asdict(diagnosis))


if __name__ == "__main__":
    main()
