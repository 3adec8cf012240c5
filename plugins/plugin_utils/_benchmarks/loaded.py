"""What a run shows of the software that it loaded, and the checks that this bears on."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._parsers.nccl_log import HostLog
from ...module_utils._probes.collective_software import NCCL, NCCL_CUDA
from .._inspect.checks import comparison
from .._model import software
from .._model.launchers import LAUNCHERS
from .._model.rules import apply_again
from .._model.run import Node, Run
from .._vendors.registry import vendor_of
from .framework.result import Framework
from .launch import nccl_settings
from .launch.requests import LaunchResult

_LIBRARIES = {"cuda": "CUDA", "cudnn": "cuDNN", "nccl": NCCL, "hip": "HIP"}


def log_of(result: LaunchResult, name: str) -> HostLog | None:
    """What the node's ranks logged, if anything."""
    return result.log.hosts.get(result.hostnames[name])


def in_collective(result: LaunchResult, name: str) -> dict[str, str | None]:
    log, image = log_of(result, name) or HostLog(), result.image_ids.get(name)
    # Before 2.22 only the first rank gives its version.
    banner = log.version or (result.log.version if len(result.hostnames) == 1 else None)
    release, _, cuda = (banner or "").partition("+")
    cuda = cuda.removeprefix("cuda") if cuda.startswith("cuda") else ""
    if LAUNCHERS[result.launcher].runs_team_python:
        subject = software.TORCH_NCCL
        return {subject: release, f"CUDA of {subject}": cuda, "the team's image": image}
    versions = {NCCL: release, NCCL_CUDA: cuda, "the benchmarks' image": image}
    if name == result.request.nodes[0]:
        versions["benchmark release"] = next((attempt.version for attempt in result.attempts), None)
    return {**versions, "network plugin in use": (log.plugin or "none") if log.has_network else None}


def in_frameworks(frameworks: Iterable[Framework]) -> dict[str, str | None]:
    versions: dict[str, str | None] = {}
    for framework in frameworks:
        versions[framework.name] = framework.version
        for library, version in framework.libraries.items():
            versions[software.of_framework(_LIBRARIES.get(library, library), framework.name)] = version
    return versions


def judge_age(node: Node, versions: dict[str, str], is_chosen: bool = True) -> None:
    node.add(*vendor_of(node).judge_age(node, versions, is_chosen))


def compare(run: Run) -> None:
    """Judge again the checks of versions, which inspection had to judge without what the runs have shown since."""
    apply_again(run, comparison.versions, nccl_settings.gid_index)
