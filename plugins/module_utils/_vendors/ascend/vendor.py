"""Huawei Ascend, as shared code on a node sees it."""

from __future__ import annotations

from ..interface import NodeVendor, OwnPorts
from . import load, ports, probe
from .collectives import HCCL_TEST
from .roce_test import ROCE_TEST

ASCEND = NodeVendor(
    "ascend",
    "Ascend",
    probe.AscendFacts,
    probe.is_npu,
    probe.has_tool,
    probe.probe,
    probe.processes,
    HCCL_TEST,
    tools=("npu-smi", "hccn_tool"),
    log_prefixes=(r"\[ascend\]", r"\[?drv_\w+\]?", r"hns\w*"),
    sample=load.sample,
    own_ports=OwnPorts("hccn_tool", ROCE_TEST, ports.ping_command),
)
