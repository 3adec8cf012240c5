"""Simulated nodes whose tools are only in an image, and what runs it. Each function changes a `Machine`."""

import json
import posixpath

from lab.simulator import assemble
from lab.simulator.tools.containers import CONTAINERS, contents
from lab.simulator.tools.podman import CDI_SPEC

IMAGE = "registry.example/tests:1"


def move_into_image(machine, *names, image=IMAGE):
    for path in [path for path in machine.tools if posixpath.basename(path) in names]:
        machine.tools[f"{contents(image)}/{posixpath.basename(path)}"] = machine.tools.pop(path)


def without_docker(machine):
    assemble.remove_daemon(machine, "docker")
    del machine.tools["/usr/bin/docker"]


def with_podman(machine):
    assemble.remove_daemon(machine, "docker")
    for name in ("podman", "docker"):
        assemble.add_tool(machine, name, "tools.podman")
    machine.files[CDI_SPEC] = "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\n"


def with_slurm(machine):
    assemble.add_slurmd(machine)
    assemble.add_tool(machine, "srun", "tools.srun")
    machine.quirks["slurm_gres"] = "gpu:8"


def with_pyxis(machine):
    with_slurm(machine)
    machine.quirks["pyxis"] = True


def containers_of(root):
    """The words after `run` that each of the node's containers was started with."""
    return [json.loads(path.read_text()) for path in root.glob(f"{CONTAINERS[1:]}/*")]
