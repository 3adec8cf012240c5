#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: framework_probe
short_description: Check that a training framework sees every device and computes correctly
version_added: 1.0.0
description:
  - Imports PyTorch, TensorFlow, Paddle or MindSpore in the training team's Python or container image.
  - Loads all devices at once, each from a process of its own, with a matrix product, a double-precision matrix product
    and a symmetric eigen-decomposition. Every result is verified, and the first call is timed apart from later ones.
  - A crash, a hang or a wrong value is returned with its device and step. It does not fail the task.
  - On a node that is in use no load starts, and one that has started is stopped.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Starts nothing, and returns no frameworks.
  diff_mode:
    description: Returns what it changed.
    support: none
    details: It changes nothing.
options:
  python:
    description: The Python that has the framework, 3.7 or newer. With O(image), it is looked up inside the image.
    type: str
    default: python3
  image:
    description: A Docker image to run in. The container gets the accelerators and no network, and is never privileged.
    type: str
  setup_script:
    description: A file for Bash to source first, such as CANN's C(set_env.sh). With O(image), a path in the image.
    type: str
  user:
    description: The user to run as, so that the devices are opened with a job's rights.
    type: str
  env:
    description: Environment variables for the framework.
    type: dict
    default: {}
  frameworks:
    description: The frameworks to try, one after the other. One that is not installed comes back as V(absent).
    type: list
    elements: str
    choices: [pytorch, tensorflow, paddle, mindspore]
    default: [pytorch, tensorflow, paddle, mindspore]
  device_type:
    description: What to compute on.
    type: str
    choices: [accelerator, cpu]
    default: accelerator
  device_count:
    description: How many devices to try where the framework cannot count them, as in MindSpore before 2.3.
    type: int
    default: 1
  matrix_size:
    description: Rows and columns of the main product. By default 8192, or 512 on the CPU.
    type: int
  linear_algebra_size:
    description: Rows and columns in double precision. By default 2048, or 256 on the CPU.
    type: int
  duration_s:
    description: Seconds to repeat the main product for. The first third is warm-up.
    type: float
    default: 3
  timeout_s:
    description: Seconds that listing the devices, or all the work on one device, may take before it counts as a hang.
    type: int
    default: 180
"""

EXAMPLES = r"""
- name: Try the team's PyTorch on every GPU
  gpu_cluster.readiness.framework_probe:
    python: /opt/conda/envs/train/bin/python
    frameworks: [pytorch]
  register: probe

- name: Try whatever the training image holds
  gpu_cluster.readiness.framework_probe:
    image: registry.example/train:2.4
"""

RETURN = r"""
problem:
  description: Why there is no result, one of V(missing), V(failed), V(timed_out) or V(too_large). Otherwise null.
  type: str
  returned: always
reason:
  description: The problem in words.
  type: str
  returned: always
busy:
  description: What is using the node, if that kept the probe from starting or finishing. Otherwise null.
  type: str
  returned: always
python_version:
  description: The version of the Python that ran.
  type: str
  returned: always
frameworks:
  description: One entry for each framework that was asked for.
  type: list
  elements: dict
  returned: always
  contains:
    name:
      description: The framework.
      type: str
    status:
      description: How importing it and listing devices went, one of V(ok), V(absent), V(error), V(crashed) or V(hung).
      type: str
    step:
      description: The step that did not end well. With it come C(reason) and C(output), the end of what was printed.
      type: str
    version:
      description: The framework's version.
      type: str
    built_for:
      description: One of V(cuda), V(rocm), V(npu) or V(cpu).
      type: str
    libraries:
      description: Versions of what it was built with, out of C(cuda), C(cudnn), C(nccl) and C(hip).
      type: dict
    packages:
      description: The installed version of C(torch_npu) or C(mindspore), known even if the import crashes.
      type: dict
    device_count:
      description: The devices that it sees, or null if it cannot say.
      type: int
    devices:
      description:
        - Each has C(index), C(name), C(pci_address) where the framework gives one, and C(status), C(step), C(reason)
          and C(output) as above.
        - C(matmul), C(matmul_float64) and C(eigh_float64) each have C(status) (V(ok), V(wrong) or V(not_offered)),
          C(dtype), C(size), C(first_call_s), C(later_call_s), C(error) and C(tolerance). Products also have C(tflops).
      type: list
      elements: dict
"""

from dataclasses import fields

# Mitogen knows a module in Python by this import.
from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.discreet_module import DiscreetModule
from ..module_utils._base.module import node_argument_spec
from ..module_utils._benchmarks.framework.runner import FRAMEWORKS, NO_RESULT, ProbeRequest, probe
from ..module_utils._guard.guard import guard_argument_spec, guard_of

_POSITIVE = ("device_count", "matrix_size", "linear_algebra_size", "duration_s", "timeout_s")


def main() -> None:
    module: AnsibleModule = DiscreetModule(
        argument_spec=node_argument_spec(
            python={"type": "str", "default": "python3"},
            image={"type": "str"},
            setup_script={"type": "str"},
            user={"type": "str"},
            env={"type": "dict", "default": {}},
            frameworks={"type": "list", "elements": "str", "choices": list(FRAMEWORKS), "default": list(FRAMEWORKS)},
            device_type={"type": "str", "choices": ["accelerator", "cpu"], "default": "accelerator"},
            device_count={"type": "int", "default": 1},
            matrix_size={"type": "int"},
            linear_algebra_size={"type": "int"},
            duration_s={"type": "float", "default": 3},
            timeout_s={"type": "int", "default": 180},
            **guard_argument_spec(),
        ),
        supports_check_mode=True,
    )
    for name in _POSITIVE:
        if module.params[name] is not None and module.params[name] <= 0:
            module.fail_json(msg=f"{name} must be above 0, not {module.params[name]}")
    if module.check_mode:
        module.exit_json(changed=False, **NO_RESULT)
    request = ProbeRequest(**{option.name: module.params[option.name] for option in fields(ProbeRequest)})
    module.exit_json(changed=False, **probe(guard_of(module), request))


if __name__ == "__main__":
    main()
