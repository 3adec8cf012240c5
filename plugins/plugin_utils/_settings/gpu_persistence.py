"""Persistence mode."""

from __future__ import annotations

from ...module_utils._settings.gpu_persistence import GpuPersistence, plan
from ...module_utils._settings.plan import Plan
from .._finding import Check
from .._model import Node
from .catalogue import declare_planned
from .nvidia import nvidia_facts

CHECK = Check(
    "settings.gpu_persistence",
    title="Persistence mode is on",
    reads="nvidia-smi -q -x",
    rule="Warns while it is off on a GPU, and fails if it is still off after configure.",
)


def _plan(node: Node) -> Plan | None:
    gpu = nvidia_facts(node)
    return plan(gpu.devices) if gpu else None


declare_planned(GpuPersistence.name, GpuPersistence.boot_order, CHECK, _plan)
