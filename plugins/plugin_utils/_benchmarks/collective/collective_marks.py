"""The pass marks of collectives."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from ..._model.launchers import only_tries_the_toolkit, runs_on_cpu
from ..._model.marks import RING_SHARE_OF_RAILS, Mark, derived_mark, user_mark
from ..._model.run import Node
from ..._vendors.interface import MarkConditions
from ..._vendors.registry import vendor_of
from ..rdma.lanes import usable_gbits_s

# Every GPU talks to every other at once, which suits a fabric far less than a ring does.
_ALL_TO_ALL_SHARE = 0.75


def node_mark(node: Node, workload: MarkConditions) -> Mark | None:
    if only_tries_the_toolkit(node):
        return None
    chosen = user_mark(node.options.pass_marks, "node_gbytes_s")
    return chosen or (None if runs_on_cpu(node) else vendor_of(node).node_mark(node, workload))


def group_mark(nodes: Sequence[Node], collective: str, key: str) -> Mark | None:
    """`key` names the user's mark for an all-reduce of this kind of group."""
    if only_tries_the_toolkit(nodes[0]):
        return None
    key = key if collective == "all_reduce" else f"{collective}_gbytes_s"
    chosen = user_mark(nodes[0].options.pass_marks, key)
    if chosen or runs_on_cpu(nodes[0]):
        return chosen
    inner = _inner_limit(nodes)
    if len(nodes) == 1:
        return derived_mark(*inner) if inner else None
    rails_gbytes_s, devices = min(map(usable_gbits_s, nodes)) / 8, len(nodes[0].facts.gpu.devices)
    if not rails_gbytes_s:
        return None
    outer = _rail_limit(rails_gbytes_s, collective, len(nodes), devices)
    if inner and collective != "all_to_all" and not vendor_of(nodes[0]).ring_is_flat:
        # Each phase sends all but one share of the data.
        time = (1 - 1 / devices) / inner[0] + (1 - 1 / len(nodes)) / outer[0]
        return derived_mark((1 - 1 / (devices * len(nodes))) / time, "a step within the nodes, then one over the rails")
    return derived_mark(*min(inner or outer, outer))


def _inner_limit(nodes: Sequence[Node]) -> tuple[float, str] | None:
    ring = vendor_of(nodes[0]).ring_gbytes_s(nodes[0])
    if ring:
        return ring, "what a ring reaches within a node"
    measured = [each.busbw_gbytes_s for node in nodes for each in node.measurements.collectives if each.busbw_gbytes_s]
    return (statistics.median(measured), "what the nodes reached alone") if measured else None


def _rail_limit(rails_gbytes_s: float, collective: str, nodes: int, devices: int) -> tuple[float, str]:
    if collective != "all_to_all":
        return RING_SHARE_OF_RAILS * rails_gbytes_s, f"{RING_SHARE_OF_RAILS:.0%} of a node's rails"
    ranks = nodes * devices
    leaves_the_node = (ranks - devices) / (ranks - 1)
    expected = _ALL_TO_ALL_SHARE * rails_gbytes_s / devices / leaves_the_node
    return expected, f"{_ALL_TO_ALL_SHARE:.0%} of each accelerator's share of the rails"
