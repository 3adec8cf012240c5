"""Which launcher can start a run, judged from facts alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..._model.run import Node
from ..._model.software import names_python
from .environment import address_of, suite_of

AUTO = "auto"
CONTAINER = "container"
MPIRUN = "mpirun"
SRUN = "srun"
TORCH = "torch"


def choose(nodes: Sequence[Node], wanted: str | None = None) -> tuple[str, dict[str, str]]:
    """The first launcher that suits every node. If none does, the preferred one and each node's obstacle to it."""
    candidates = [wanted] if wanted else _candidates(nodes[0])
    obstacles = [
        {node.name: reason for node in nodes if (reason := _obstacle(node, launcher, len(nodes) > 1))}
        for launcher in candidates
    ]
    position = obstacles.index({}) if {} in obstacles else 0
    return candidates[position], obstacles[position] or other_family(nodes)


def unavailable(node: Node, group: bool) -> str | None:
    """Why the node cannot run a collective, alone or with others, and what to do about it."""
    reasons = [_obstacle(node, launcher, group) for launcher in _candidates(node)]
    return reasons[0] if all(reasons) else None


def image_of(node: Node, launcher: str) -> str | None:
    return {CONTAINER: node.options.container_image, TORCH: node.options.framework_image}.get(launcher)


def other_family(nodes: Sequence[Node]) -> dict[str, str]:
    """The fewer of those with IPv4 and those with IPv6, who cannot reach the rest."""
    families = {node.name: "IPv6" if ":" in str(address_of(node)) else "IPv4" for node in nodes}
    usual = Counter(families.values()).most_common(1)[0][0]
    reason = f"its management address is not {usual}, as its partners' are; set readiness_management_subnet"
    return {name: reason for name, family in families.items() if family != usual}


def _candidates(node: Node) -> list[str]:
    options = node.options
    if options.launcher != AUTO:
        return [options.launcher]
    if options.container_image or options.container_archive or options.container_url:
        return [CONTAINER]
    if options.slurm_partition or options.slurm_reservation:
        return [SRUN]
    return [MPIRUN, SRUN, *([TORCH] if names_python(node) else [])]


def _obstacle(node: Node, launcher: str, group: bool) -> str | None:
    if launcher == CONTAINER and (reason := _unclear_image(node)):
        return reason
    if image_of(node, launcher):
        software = node.facts.software
        has_engine = software.podman_version or (software.docker and software.docker.is_running)
        reason = None if has_engine else "Docker is not running; install and start it, or use Podman in its place"
    else:
        reason = None if launcher == TORCH else _missing_tool(node, launcher, group)
    if not reason and group and address_of(node) is None:
        return "no management address was found; set readiness_management_subnet"
    return reason


def _unclear_image(node: Node) -> str | None:
    url, archive, checksum = node.options.container_url, node.options.container_archive, node.options.container_checksum
    if not node.options.container_image:
        return "the container launcher has no image name; set readiness_container_image"
    if url and archive:
        return "the image has two sources; set readiness_container_url or readiness_container_archive, not both"
    return "a download must be verified; set readiness_container_checksum" if url and not checksum else None


def _missing_tool(node: Node, launcher: str, group: bool) -> str | None:
    suite, tools = suite_of(node), node.facts.tools
    if suite.binaries["all_reduce"] not in tools.collectives:
        return (
            f"{suite.binaries['all_reduce']} was not found; {suite.how_to_get} and name its folder in "
            "readiness_tool_paths, or set readiness_container_image, or set readiness_launcher to torch"
        )
    if launcher == SRUN and group:
        slurm = node.facts.activity.slurm
        if not tools.srun:
            return "srun was not found; name its folder in readiness_tool_paths"
        return None if slurm and slurm.node_name else "slurmd does not run, or Slurm does not know the node"
    if group or suite.always_needs_mpirun:
        if tools.mpirun is None:
            return "mpirun was not found; install Open MPI 4 or 5, or name its folder in readiness_tool_paths"
        if tools.mpirun.flavour is None:
            return f"{tools.mpirun.path} is not a working Open MPI or MPICH; name one's folder in readiness_tool_paths"
    if group and tools.missing_ssh_tools:
        return f"{' and '.join(tools.missing_ssh_tools)} not found; install OpenSSH's server and client"
    return None
