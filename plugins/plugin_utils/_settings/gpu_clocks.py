"""Application clocks, or a locked graphics clock."""

from __future__ import annotations

from ...module_utils._settings.gpu_clocks import GpuClocks, plan
from ...module_utils._settings.plan import Plan
from .._finding import Check
from .._model import Node
from .catalogue import declare_planned
from .nvidia import nvidia_facts

CHECK = Check(
    "settings.gpu_clocks",
    title="GPU clocks are set to the highest supported",
    reads="nvidia-smi -q -x; for a lock, the note in /run/gpu_cluster_readiness",
    rule="Warns while a GPU's application clocks, or with `readiness_gpu_clocks: lock` its lock, are not the top "
    "supported values, and fails if that lasts after configure. Does not apply where the driver has no such clocks.",
)


def _plan(node: Node) -> Plan | None:
    gpu, mode = nvidia_facts(node), node.variables["readiness_gpu_clocks"]
    return plan(gpu.devices, node.facts.settings.clock_locks, mode) if gpu and mode != "leave" else None


declare_planned(
    GpuClocks.name, GpuClocks.boot_order, CHECK, _plan, lambda node: {"mode": node.variables["readiness_gpu_clocks"]}
)
