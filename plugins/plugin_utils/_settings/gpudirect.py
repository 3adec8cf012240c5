"""GPUDirect RDMA."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._settings.gpudirect import GpuDirect, plan
from ...module_utils._settings.plan import Plan
from .._finding import Check, Finding, Remedy
from .._model import Node
from .catalogue import declare_planned
from .nvidia import nvidia_facts

CHECK = Check(
    "settings.gpudirect",
    title="Rails can reach GPU memory",
    reads="/sys/module, /proc/driver/nvidia/version and the kernel's release",
    rule="Passes with nvidia_peermem, nv_peer_mem, or DMA-BUF (the open driver from 515 on Linux from 5.12). Warns "
    "while configure can load nvidia_peermem, and fails if that does not work or is the GPU Operator's job.",
)
_EXPECTED = "nvidia_peermem, nv_peer_mem or DMA-BUF"


def _plan(node: Node) -> Plan | None:
    gpu = nvidia_facts(node)
    if gpu is None:
        return None
    return plan(gpu.gpudirect) if node.networks.rails else Plan(note="the node has no rails")


def _verdict(check: Check, node: Node, planned: Plan) -> Iterator[Finding]:
    gpu = nvidia_facts(node)
    if gpu is None or not node.networks.rails:
        yield check.not_applicable(planned.note)
        return
    route = gpu.gpudirect.peer_memory_module or ("DMA-BUF" if gpu.gpudirect.has_dma_buf else None)
    stack = node.facts.software.rdma_stack or "the distribution's RDMA drivers"
    remedy = Remedy("configure", f"{planned.note}; set driver.rdma.enabled there.")
    yield check.required(bool(route), route or f"none, with driver {gpu.driver_version} and {stack}", _EXPECTED, remedy)


declare_planned(GpuDirect.name, GpuDirect.boot_order, CHECK, _plan, verdict=_verdict)
