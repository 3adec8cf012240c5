"""The controller's half of each launcher. The node's is in `module_utils/_benchmarks/collective/launchers.py`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...module_utils._benchmarks.collective import launchers as on_node
from ...module_utils._benchmarks.collective.pyxis import IMPORT_S
from ...module_utils._probes.activity import Slurm
from ...module_utils._probes.toolkit import Toolkit
from ...module_utils._vendors.suite import Suite
from . import images
from .pythons import OwnPython, names_python, setup_script_for, toolkit_of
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
    start_s = 0  # added to the time that a run may take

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
                _or_toolkit(
                    node,
                    f"{suite.how_to_get} and name its folder in readiness_tool_paths, or set readiness_container_image",
                ),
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

    def toolkit(self, node: Node, nodes: Sequence[Node]) -> Toolkit | None:
        """The toolkit that the ranks of one of `nodes` run in."""
        return None

    def program(self, nodes: Sequence[Node], suite: Suite, collective: str) -> str:
        """What measures, for the report."""
        image = self.image(nodes[0])
        return suite.binaries[collective] + (f" in {image}" if image else "")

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
        no_ssh = (
            Obstacle(f"{missing} not found", _or_toolkit(node, "install OpenSSH's server and client"))
            if missing
            else None
        )
        return _mpirun_obstacle(node) or no_ssh


class ContainerLauncher(Launcher):
    name, module_launcher = "container", "mpirun"
    benchmarks_in_image = True

    def is_implied(self, node: Node) -> bool:
        is_given = node.options.container_image or node.options.container_archive or node.options.container_url
        return bool(is_given) and not LAUNCHERS[PyxisLauncher.name].is_implied(node)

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
        return {"container": images.as_option(images.benchmark_image(node))}


class SrunLauncher(Launcher):
    name = module_launcher = "srun"

    def is_implied(self, node: Node) -> bool:
        return bool(node.options.slurm_partition or node.options.slurm_reservation)

    def is_candidate(self, node: Node) -> bool:
        return True

    def group_obstacle(self, node: Node) -> Obstacle | None:
        if not node.facts.tools.srun:
            return Obstacle("srun was not found", _or_toolkit(node, "name its folder in readiness_tool_paths"))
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


class PyxisLauncher(SrunLauncher):
    name = module_launcher = "pyxis"
    benchmarks_in_image = True
    start_s = IMPORT_S

    def is_implied(self, node: Node) -> bool:
        image = images.benchmark_image(node)
        is_expected = super().is_implied(node) or not images.has_engine(node)
        return image.is_squashfs or (is_expected and images.has_pyxis(node) and images.suits_pyxis(image))

    def is_candidate(self, node: Node) -> bool:
        return False

    def obstacle(self, node: Node, suite: Suite, group: bool) -> Obstacle | None:
        if not images.suits_pyxis(images.benchmark_image(node)):
            advice = (
                "name one of a registry in readiness_container_image, or a .sqsh file in readiness_container_archive"
            )
            return Obstacle("pyxis has no image that it can read", advice)
        advice = "install pyxis and enroot, or give Docker or Podman the image and set readiness_launcher to container"
        no_plugin = None if images.has_pyxis(node) else Obstacle("`srun --help` does not show pyxis", advice)
        return self.group_obstacle(node) or no_plugin

    def node_arguments(self, node: Node, nodes: Sequence[Node], setup_script: str | None) -> dict[str, object]:
        alone = self.group_arguments(nodes, len(node.facts.gpu.devices)) if len(nodes) == 1 else {}
        return {"container": images.as_option(images.benchmark_image(node)), **alone}


class TorchLauncher(Launcher):
    name = module_launcher = "torch"
    runs_team_python = True

    def is_candidate(self, node: Node) -> bool:
        """A run between CPUs has to be asked for, by naming this launcher or by placing the toolkit for CPUs."""
        toolkit = toolkit_of(node)
        if toolkit and toolkit.is_for_cpu:
            return not node.facts.tools.collectives
        return (names_python(node) or toolkit is not None) and not self.is_on_cpu(node)

    def obstacle(self, node: Node, suite: Suite, group: bool) -> Obstacle | None:
        if node.options.launcher == "auto" and not (names_python(node) or self.is_candidate(node)):
            return Obstacle("it has no toolkit like its partners'", "run cluster_tools.yml on the whole pool")
        return _engine_obstacle(node) if self.image(node) else None

    def image(self, node: Node) -> str | None:
        return node.options.framework_image

    def is_on_cpu(self, node: Node) -> bool:
        toolkit = toolkit_of(node)
        return node.options.torch_device_type == "cpu" or (toolkit is not None and toolkit.is_for_cpu)

    def toolkit(self, node: Node, nodes: Sequence[Node]) -> Toolkit | None:
        """A user who names this launcher and no Python means the nodes' own, if that has proved to work."""
        means_own = named_launcher(node) is self and not self.is_on_cpu(node)
        return None if means_own and all(it.state(OwnPython).has_torch for it in nodes) else toolkit_of(node)

    def program(self, nodes: Sequence[Node], suite: Suite, collective: str) -> str:
        head = nodes[0]
        toolkit = self.toolkit(head, nodes)
        where = f"the toolkit {toolkit.label}" if toolkit else self.image(head) or head.options.framework_python
        return f"torch.distributed{' between CPUs' * self.is_on_cpu(head)} in {where}"

    def node_arguments(self, node: Node, nodes: Sequence[Node], setup_script: str | None) -> dict[str, object]:
        toolkit = self.toolkit(node, nodes)
        torch = {
            "python": toolkit.python if toolkit else node.options.framework_python,
            "setup_script": setup_script_for(toolkit, setup_script),
            "user": node.options.job_user,
            "device_type": "cpu" if self.is_on_cpu(node) else "accelerator",
            "node_rank": nodes.index(node),
            "node_count": len(nodes),
        }
        return {"torch": torch, "container": {"image": self.image(node)} if self.image(node) else None}


# `auto` prefers the earlier ones.
LAUNCHERS = {
    it.name: it for it in (MpirunLauncher(), ContainerLauncher(), PyxisLauncher(), SrunLauncher(), TorchLauncher())
}


def named_launcher(node: Node) -> Launcher | None:
    """The one that readiness_launcher names. None for `auto`. srun with an image means pyxis, where Slurm has it."""
    if node.options.launcher == SrunLauncher.name and images.has_pyxis(node):
        return LAUNCHERS[PyxisLauncher.name if images.suits_pyxis(images.benchmark_image(node)) else SrunLauncher.name]
    return LAUNCHERS.get(node.options.launcher)


def launchers_for(node: Node) -> list[Launcher]:
    """Those that the node may use, the preferred one first."""
    only = named_launcher(node) or next((it for it in LAUNCHERS.values() if it.is_implied(node)), None)
    return [only] if only else [it for it in LAUNCHERS.values() if it.is_candidate(node)]


def runs_on_cpu(node: Node) -> bool:
    """Whether its collectives run between CPUs over TCP, for which the hardware gives no mark."""
    return any(launcher.is_on_cpu(node) for launcher in launchers_for(node))


def only_tries_the_toolkit(node: Node) -> bool:
    """Whether it is the toolkit for CPUs, and no variable, that keeps its collectives off the accelerators."""
    return runs_on_cpu(node) and node.options.torch_device_type != "cpu"


def _or_toolkit(node: Node, advice: str) -> str:
    is_bound = len(launchers_for(node)) == 1
    return f"run cluster_tools.yml{' and set readiness_launcher to torch' * is_bound}, or {advice}"


def _mpirun_obstacle(node: Node) -> Obstacle | None:
    mpirun = node.facts.tools.mpirun
    if mpirun is None:
        return Obstacle(
            "mpirun was not found",
            _or_toolkit(node, "install Open MPI 4 or 5 and name its folder in readiness_tool_paths"),
        )
    advice = _or_toolkit(node, "name one's folder in readiness_tool_paths")
    return None if mpirun.flavour else Obstacle(f"{mpirun.path} is not a working Open MPI or MPICH", advice)


def _engine_obstacle(node: Node) -> Obstacle | None:
    if images.has_engine(node):
        return None
    return Obstacle("Docker is not running", "install and start it, or use Podman in its place")


def _slurm(node: Node) -> Slurm:
    return node.facts.activity.slurm or Slurm()
