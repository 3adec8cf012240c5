"""The controller's half of each launcher. The node's is in `module_utils/_benchmarks/collective/launchers.py`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._benchmarks.collective import launchers as on_node
from ...module_utils._probes.activity import Slurm
from ...module_utils._vendors.suite import Suite
from .run import Node


@dataclass(frozen=True)
class Obstacle:
    """What keeps a node from a benchmark, and what to do about it."""

    reason: str
    advice: str = ""  # without a full stop

    def __str__(self) -> str:
        return f"{self.reason}; {self.advice}" if self.advice else self.reason


class Launcher:
    """By default it runs the vendor's benchmark from the host, and `auto` never chooses it."""

    name: str  # its value of readiness_launcher
    module_launcher: str  # its value of the module's option `launcher`
    benchmarks_in_image = False
    runs_team_python = False  # in place of the vendor's benchmark

    @property
    def node_half(self) -> type[on_node.NodeLauncher]:
        return on_node.LAUNCHERS[self.module_launcher]

    def is_implied(self, node: Node) -> bool:
        """Whether other variables leave `auto` no choice but this launcher."""
        return False

    def is_candidate(self, node: Node) -> bool:
        """Whether `auto` tries it, when no launcher is implied."""
        return False

    def obstacle(self, node: Node, suite: Suite, group: bool) -> Obstacle | None:
        """What the facts show to be missing for a run alone, or in a `group`."""
        if suite.binaries["all_reduce"] not in node.facts.tools.collectives:
            return Obstacle(
                f"{suite.binaries['all_reduce']} was not found",
                f"{suite.how_to_get} and name its folder in readiness_tool_paths, or set readiness_container_image, "
                "or set readiness_launcher to torch",
            )
        if group:
            return self.group_obstacle(node)
        return _mpirun_obstacle(node) if suite.always_needs_mpirun else None

    def group_obstacle(self, node: Node) -> Obstacle | None:
        """What is missing to start the host's benchmark on several nodes."""
        return None

    def image(self, node: Node) -> str | None:
        """The image that the ranks run in."""
        return None

    def is_on_cpu(self, node: Node) -> bool:
        return False

    def node_arguments(self, node: Node, nodes: Sequence[Node], setup_script: str | None) -> dict[str, object]:
        """The launcher's own options of the module, for one of `nodes`. The script is that of the team's Python."""
        return {}

    def group_arguments(self, nodes: Sequence[Node], device_count: int) -> dict[str, object]:
        """Likewise, those that all nodes of a group share."""
        return {}

    def member(self, node: Node) -> dict[str, str | None]:
        """The node's entry in the option `members`, but for its key."""
        return {"address": node.networks.management.address if node.networks.management else None}


class MpirunLauncher(Launcher):
    name = module_launcher = "mpirun"

    def is_candidate(self, node: Node) -> bool:
        return True

    def group_obstacle(self, node: Node) -> Obstacle | None:
        missing = " and ".join(node.facts.tools.missing_ssh_tools)
        no_ssh = Obstacle(f"{missing} not found", "install OpenSSH's server and client") if missing else None
        return _mpirun_obstacle(node) or no_ssh


class ContainerLauncher(Launcher):
    name, module_launcher = "container", "mpirun"
    benchmarks_in_image = True

    def is_implied(self, node: Node) -> bool:
        return bool(node.options.container_image or node.options.container_archive or node.options.container_url)

    def obstacle(self, node: Node, suite: Suite, group: bool) -> Obstacle | None:
        options = node.options
        if not options.container_image:
            return Obstacle("the container launcher has no image name", "set readiness_container_image")
        if options.container_url and options.container_archive:
            advice = "set readiness_container_url or readiness_container_archive, not both"
            return Obstacle("the image has two sources", advice)
        if options.container_url and not options.container_checksum:
            return Obstacle("a download must be verified", "set readiness_container_checksum")
        return _engine_obstacle(node)

    def image(self, node: Node) -> str | None:
        return node.options.container_image

    def node_arguments(self, node: Node, nodes: Sequence[Node], setup_script: str | None) -> dict[str, object]:
        container = {
            "image": self.image(node),
            "archive": node.options.container_archive,
            "url": node.options.container_url,
            "checksum": node.options.container_checksum,
        }
        return {"container": {name: value for name, value in container.items() if value}}


class SrunLauncher(Launcher):
    name = module_launcher = "srun"

    def is_implied(self, node: Node) -> bool:
        return bool(node.options.slurm_partition or node.options.slurm_reservation)

    def is_candidate(self, node: Node) -> bool:
        return True

    def group_obstacle(self, node: Node) -> Obstacle | None:
        if not node.facts.tools.srun:
            return Obstacle("srun was not found", "name its folder in readiness_tool_paths")
        return (
            None
            if _slurm(node).node_name
            else Obstacle(
                "slurmd does not run, or Slurm does not know the node", "start it, or set readiness_launcher to mpirun"
            )
        )

    def group_arguments(self, nodes: Sequence[Node], device_count: int) -> dict[str, object]:
        options = nodes[0].options
        slurm = {
            "partition": options.slurm_partition,
            "reservation": options.slurm_reservation,
            "mpi": options.slurm_mpi,
            "arguments": options.slurm_arguments,
            "gres": _slurm(nodes[0]).gres,
            "cpus_per_task": min(_slurm(node).cpu_count or 0 for node in nodes) // device_count or None,
        }
        return {"slurm": slurm}

    def member(self, node: Node) -> dict[str, str | None]:
        return {"slurm_name": _slurm(node).node_name}


class TorchLauncher(Launcher):
    name = module_launcher = "torch"
    runs_team_python = True

    def is_candidate(self, node: Node) -> bool:
        return names_python(node) and not self.is_on_cpu(node)  # A run between CPUs has to be asked for by name.

    def obstacle(self, node: Node, suite: Suite, group: bool) -> Obstacle | None:
        return _engine_obstacle(node) if self.image(node) else None

    def image(self, node: Node) -> str | None:
        return node.options.framework_image

    def is_on_cpu(self, node: Node) -> bool:
        return node.options.torch_device_type == "cpu"

    def node_arguments(self, node: Node, nodes: Sequence[Node], setup_script: str | None) -> dict[str, object]:
        torch = {
            "python": node.options.framework_python,
            "setup_script": setup_script,
            "user": node.options.job_user,
            "device_type": node.options.torch_device_type,
            "node_rank": nodes.index(node),
            "node_count": len(nodes),
        }
        return {"torch": torch, "container": {"image": self.image(node)} if self.image(node) else None}


# `auto` prefers the earlier ones.
LAUNCHERS = {it.name: it for it in (MpirunLauncher(), ContainerLauncher(), SrunLauncher(), TorchLauncher())}


def named_launcher(node: Node) -> Launcher | None:
    """The one that readiness_launcher names. None for `auto`."""
    return LAUNCHERS.get(node.options.launcher)


def names_python(node: Node) -> bool:
    """Whether a variable says where the team's Python is."""
    return node.options.framework_python != "python3" or bool(node.options.framework_image)


def _mpirun_obstacle(node: Node) -> Obstacle | None:
    mpirun = node.facts.tools.mpirun
    if mpirun is None:
        return Obstacle("mpirun was not found", "install Open MPI 4 or 5, or name its folder in readiness_tool_paths")
    advice = "name one's folder in readiness_tool_paths"
    return None if mpirun.flavour else Obstacle(f"{mpirun.path} is not a working Open MPI or MPICH", advice)


def _engine_obstacle(node: Node) -> Obstacle | None:
    software = node.facts.software
    if software.podman_version or (software.docker and software.docker.is_running):
        return None
    return Obstacle("Docker is not running", "install and start it, or use Podman in its place")


def _slurm(node: Node) -> Slurm:
    return node.facts.activity.slurm or Slurm()
