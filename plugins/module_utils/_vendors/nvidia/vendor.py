"""NVIDIA, as shared code on a node sees it."""

from __future__ import annotations

from ..interface import NodeVendor
from . import load, probe
from .collectives import NCCL_TESTS

NVIDIA = NodeVendor(
    "nvidia",
    "NVIDIA",
    probe.NvidiaFacts,
    probe.is_gpu,
    probe.has_tool,
    probe.probe,
    probe.processes,
    NCCL_TESTS,
    tools=("nvidia-smi",),
    log_prefixes=("NVRM", r"nvidia[\w-]*", "nvswitch"),
    sample=load.sample,
    samples_clocks=True,
    note_kernel_log=probe.note_kernel_log,
)
