"""Whether NCCL reduces in the NVSwitches, which makes an all-reduce on 8 H100 480 GB/s instead of 370."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ....module_utils._base.text import version_key
from ....module_utils._parsers import nccl_log
from ....module_utils._parsers.nccl_log import HostLog
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..._model.fabric_settings import number, site_settings
from ..._model.finding import Check, Finding, Remedy, Status
from ..._model.history import standing_failures
from ..._model.run import Node, Run
from .generations import generation_of

NVLINK_SHARP = Check(
    "benchmark.nvlink_sharp",
    title="NCCL reduces in the NVSwitches",
    reads='the NCCL log\'s "NVLS multicast support"',
    rule="For Hopper and later behind NVSwitches. Fails if it cannot be set up, or is off while another node of the "
    "pool has it, or has gone for no reason since an earlier run; the node then keeps its pass mark. Warns if the "
    "whole pool lacks it, and does not apply if the site turned it off; the pass mark is then that of a ring.",
    needs_load=True,
)
RESET = Remedy(
    "reset",
    "NVLink SHARP could not be set up, as after a restart of Fabric Manager without a GPU reset. Drain the node,"
    " then reset all GPUs or reboot. Restarting Fabric Manager or setting NCCL_NVLS_ENABLE=0 only hides it.",
)

# From NCCL's src/transport/nvls.cc. The CUDA is needed both to build NCCL and in the driver.
_FIRST_NCCL, _FIRST_CUDA = (2, 17), (12, 1)
_KIND = "nvlink_sharp"


class _Lack(NamedTuple):
    observed: str
    remedy: Remedy
    status: Status = "warn"  # if the whole pool has it
    is_explained: bool = True  # by the software or its settings


def judge(run: Run, pool: str, logs: Mapping[Node, HostLog | None]) -> dict[Node, Finding]:
    """A node whose log says nothing gets no finding, and so no lower mark."""
    able = {node: log if log and log.has_network else None for node, log in logs.items() if _has_switches(node)}
    lacks = {node: _hidden(run, node) or _turned_off(node) or (log and _lack(node, log)) for node, log in able.items()}
    having = [node for node, log in able.items() if log and not lacks[node]]
    # A node that lost it for no known reason stays on record as one that can have it.
    explained = [node for node, lack in lacks.items() if lack and lack.is_explained]
    records = {**{node: [1.0] for node in having}, **{node: list[float]() for node in explained}}
    run.peer_figures(pool, _KIND, records)
    # A node that sits this run out is no example once its own settings turn it off too.
    is_usual = any(
        node.pool == pool and node.measurements.figures.get(_KIND) and node.inspected and not _turned_off(node)
        for node in run.with_earlier_nodes().nodes.values()
    )
    findings = {node: NVLINK_SHARP.passed("on", "on") for node in having}
    for node, lack in lacks.items():
        if lack:
            expected = "on, as this pool has shown it can be" if is_usual else "on"
            status = "fail" if is_usual else lack.status
            findings[node] = NVLINK_SHARP.finding(status, lack.observed, expected, lack.remedy)
    return findings


def _has_switches(node: Node) -> bool:
    """A guest or a Blackwell board shows no switch on PCI, but only a switch gives each peer all of a GPU's links."""
    gpu = node.facts.gpu
    if not (isinstance(gpu, NvidiaFacts) and gpu.topology and gpu.nvlinks and len(gpu.devices) > 2):
        return False
    generation, links = generation_of(node), max(len(each.rates_gbytes_s) for each in gpu.nvlinks)
    first, *others = gpu.topology.gpus
    is_switched = all(gpu.topology.links[first][other] == f"NV{links}" for other in others)
    return is_switched and generation is not None and generation.reduces_in_switch


def _hidden(run: Run, node: Node) -> _Lack | None:
    """Turning it off does not show that a node which needed a reset has had one."""
    lack = _turned_off(node)
    standing = (it for it in standing_failures(run, node) if it.check == NVLINK_SHARP.id)
    if lack and any(it.remedy and it.remedy.kind == RESET.kind for it in standing):
        return _Lack(f"{lack.observed}, after it could not be set up", RESET, "fail", False)
    return None


def _turned_off(node: Node) -> _Lack | None:
    settings = site_settings(node)
    for name, is_off in (
        ("NCCL_NVLS_ENABLE", number(settings, "NCCL_NVLS_ENABLE") == 0),
        ("NCCL_ALGO", not _allows_nvls(settings.get("NCCL_ALGO", ""))),
    ):
        if is_off:
            remedy = Remedy("configure", f"remove {name} from /etc/nccl.conf and readiness_nccl_env.")
            return _Lack(f"off: {name} is {settings[name]}", remedy, "not_applicable")
    return None


def _allows_nvls(algorithms: str) -> bool:
    """After parseList in NCCL's src/graph/tuning.cc: `ring,tree;allreduce:^ring`."""
    lists = {prefix: names for prefix, _, names in (part.rpartition(":") for part in algorithms.lower().split(";"))}
    names = lists.get("allreduce", lists.get("", ""))
    return not names or names.startswith("^") != ("nvls" in names.lstrip("^").split(","))


def _lack(node: Node, log: HostLog) -> _Lack | None:
    if log.nvls == nccl_log.NVLS_ON:
        return None
    if log.nvls == nccl_log.NVLS_FAILED:
        return _Lack("off: its memory could not be bound", RESET, "fail", False)
    if log.nvls == nccl_log.NVLS_UNUSED:
        advice = "make the NVSwitches visible to NCCL: check NCCL_TOPO_FILE, NCCL_P2P_DISABLE and NCCL_NVLS_NCHANNELS."
        return _Lack(
            "off: it is offered, but NCCL made no channel for it", Remedy("configure", advice), is_explained=False
        )
    driver_cuda = node.facts.gpu_as(NvidiaFacts).cuda_version
    if driver_cuda and version_key(driver_cuda) < _FIRST_CUDA:
        remedy = Remedy("configure", "install driver 530 or later, and an NCCL that was built for CUDA 12.1 or later.")
        return _Lack(f"off: the driver supports only CUDA {driver_cuda}", remedy)
    if log.nvls == nccl_log.NVLS_UNAVAILABLE:
        advice = "drain the node, check Fabric Manager, then reset all GPUs or reboot. In a guest, ask its provider."
        return _Lack("off: NVLS multicast support is not available", Remedy("reset", advice), is_explained=False)
    release, _, cuda = (log.version or "").partition("+cuda")
    if cuda and (version_key(release) < _FIRST_NCCL or version_key(cuda) < _FIRST_CUDA):
        remedy = Remedy("configure", "use NCCL 2.17 or later, in a build for CUDA 12.1 or later.")
        return _Lack(f"off: NCCL {log.version} was built without it", remedy)
    remedy = Remedy("configure", "remove NCCL_NVLS_ENABLE=0 from the image, the set-up script or NCCL_CONF_FILE.")
    return _Lack("off: NCCL did not ask the driver for it", remedy)
