"""How Ascend nodes take part in the benchmarks. Huawei publishes no pass mark, so link rates and peers decide."""

from __future__ import annotations

from typing import cast

from ....module_utils._process import MISSING
from ....module_utils._vendors.ascend.probe import AscendFacts
from ..._benchmarks import pcie
from ..._benchmarks.marks import Mark
from ..._benchmarks.vendor import Benchmarks, RailTool, Workload
from ..._model import Node


def _rail_tool(node: Node) -> RailTool | None:
    ports = cast(AscendFacts, node.facts.gpu).ports
    is_missing = any(problem.kind == MISSING for port in ports for problem in port.problems)
    return None if is_missing else RailTool("hccn_tool")


def _node_mark(node: Node, _workload: Workload) -> Mark | None:
    """npu-smi does not give the rate of HCCS links, so only cards on PCIe have a mark."""
    return None if cast(AscendFacts, node.facts.gpu).is_for_training else pcie.ring_mark(node)


BENCHMARKS = Benchmarks(
    rail_tool=_rail_tool,
    how_to_get_rail_tool="it is part of the driver's hccn_tool; name that tool's folder in readiness_tool_paths.",
    class_variables=("HCCL_RDMA_TC", "HCCL_RDMA_SL"),
    node_mark=_node_mark,
    ring_is_flat=False,
)
