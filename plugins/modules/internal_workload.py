#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_workload
short_description: Run copies and a vote, a soak or a training job in PyTorch (private)
version_added: 1.0.0
description:
  - Used by the collection's own roles. It may change in any release.
  - The work is a detached job, which ends if it is not visited within O(patience_s).
options:
  state:
    description: Start the job, visit it, stop it, read the soaks that are stored on the node, or remove those.
    type: str
    choices: [started, visited, stopped, recovered, forgotten]
    required: true
  session: {description: The job's name., type: str}
  sessions: {description: The stored soaks to read or remove., type: list, elements: str}
  workload: {description: What to run., type: str, choices: [devices, soak, training]}
  vendor: {description: The maker of the accelerators., type: str}
  devices: {description: The name and PCI address of each rank's device., type: list, elements: dict}
  group: {description: The node's place among the nodes that it works with., type: dict, default: {}}
  torch: {description: As for M(gpu_cluster.readiness.collective_benchmark)., type: dict}
  image: {description: The image that has that Python., type: str}
  env: {description: Variables for the ranks., type: dict, default: {}}
  user: {description: The account that the ranks run as., type: str, default: nobody}
  port: {description: Where the ranks meet., type: int, default: 9001}
  seed: {description: For the model's weights and its text., type: int, default: 0}
  duration_s: {description: How long to soak or train., type: int, default: 0}
  deadline_s: {description: When the job ends at the latest., type: int, default: 1800}
  start_in_s: {description: How long to wait before the load., type: float, default: 0}
  meet_within_s: {description: How long the ranks wait for each other at the start., type: int, default: 180}
  stall_s: {description: How long the ranks may be silent before that counts as a hang., type: int, default: 90}
  patience_s: {description: How long the job goes on without a visit., type: int, default: 100}
  wait_s: {description: How long this call waits for the job's end., type: float, default: 0}
  first_place: {description: The first sample of a soak to return., type: int, default: 0}
  boot_id: {description: The node's at the start of the run., type: str}
attributes:
  check_mode:
    description: Starts nothing and removes nothing.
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
- name: Keep a soak going, and get its samples
  gpu_cluster.readiness.internal_workload:
    state: visited
    session: 3f2a9c1e77b0-w3
"""

RETURN = r"""
is_over:
  description: Whether the job has ended. The other keys are the fields of C(WorkloadResult).
  returned: for a job
  type: bool
"""

# Mitogen knows a module in Python by this import.
from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.discreet_module import DiscreetModule
from ..module_utils._base.jobs import JobError
from ..module_utils._base.module import node_argument_spec
from ..module_utils._benchmarks.workload.program.main import WORKLOADS
from ..module_utils._benchmarks.workload.states import STATES
from ..module_utils._guard.guard import guard_argument_spec, guard_of


def main() -> None:
    spec = node_argument_spec(
        state={"type": "str", "choices": list(STATES), "required": True},
        session={"type": "str"},
        sessions={"type": "list", "elements": "str"},
        workload={"type": "str", "choices": list(WORKLOADS)},
        vendor={"type": "str"},
        devices={"type": "list", "elements": "dict"},
        group={"type": "dict", "default": {}},
        torch={"type": "dict"},
        image={"type": "str"},
        env={"type": "dict", "default": {}},
        user={"type": "str", "default": "nobody"},
        port={"type": "int", "default": 9001},
        seed={"type": "int", "default": 0},
        duration_s={"type": "int", "default": 0},
        deadline_s={"type": "int", "default": 1800},
        start_in_s={"type": "float", "default": 0},
        meet_within_s={"type": "int", "default": 180},
        stall_s={"type": "int", "default": 90},
        patience_s={"type": "int", "default": 100},
        wait_s={"type": "float", "default": 0},
        first_place={"type": "int", "default": 0},
        boot_id={"type": "str"},
        **guard_argument_spec(),
    )
    module: AnsibleModule = DiscreetModule(spec, supports_check_mode=True)
    if module.check_mode and module.params["state"] != "recovered":
        module.exit_json(changed=False, skipped=True, msg="Check mode starts no load.")
    try:
        module.exit_json(changed=False, **STATES[module.params["state"]](guard_of(module), module.params))
    except (JobError, ValueError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
