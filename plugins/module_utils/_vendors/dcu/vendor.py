"""Hygon DCU, as shared code on a node sees it."""

from __future__ import annotations

from ..interface import NodeVendor
from . import load, probe
from .collectives import RCCL_TESTS

DCU = NodeVendor(
    "dcu",
    "DCU",
    probe.DcuFacts,
    probe.is_dcu,
    probe.has_tool,
    probe.probe,
    probe.processes,
    RCCL_TESTS,
    tools=("hy-smi", "rocm-smi"),
    log_prefixes=("amdgpu", r"hy[cd]\w+"),
    sample=load.sample,
)
