"""How DCU nodes take part in the benchmarks. Hygon publishes no pass mark, so link rates and peers decide."""

from __future__ import annotations

from typing import cast

from ....module_utils._vendors.dcu.probe import DcuFacts
from ..._benchmarks import pcie
from ..._benchmarks.marks import Mark
from ..._benchmarks.vendor import Benchmarks, RailTool, Workload, perftest
from ..._model import Node


def _rail_tool(node: Node) -> RailTool | None:
    found = node.facts.tools.ib_write_bw
    return perftest(node, "rocm" if found and "use_rocm" in found.options else None)


def _node_mark(node: Node, _workload: Workload) -> Mark | None:
    """hy-smi does not give the rate of direct links, so only cards on PCIe have a mark."""
    topology = cast(DcuFacts, node.facts.gpu).topology
    links = {link for row in topology.links.values() for link in row.values()} if topology else set()
    return pcie.ring_mark(node) if links == {"PCIE"} else None


BENCHMARKS = Benchmarks(rail_tool=_rail_tool, memory_name=lambda device: str(device.index), node_mark=_node_mark)
