"""Who a node's peers are, and which of them a firewall turns away."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import netaddr

from ...module_utils._firewall.addresses import Addresses
from ...module_utils._probes.firewall import Filter
from .._model import Node, Run
from .._node_ranges import compress


@dataclass(frozen=True)
class Cluster:
    """Worked out once for each inspection, since every node's findings need it."""

    networks: str  # the fewest that hold exactly the addresses of the accelerator nodes, separated by spaces
    gap: str | None  # why they may not be all


def addresses_of(node: Node) -> Iterator[str]:
    if node.networks.management:
        yield node.networks.management.address
    yield from (rail.address.partition("/")[0] for rail in node.networks.rails if rail.address)


def describe_cluster(run: Run) -> Cluster:
    nodes = run.with_earlier_nodes().accelerator_nodes
    addresses = [netaddr.IPAddress(address) for node in nodes for address in addresses_of(node)]
    routable = [address for address in addresses if not address.is_loopback()]
    return Cluster(" ".join(map(str, netaddr.cidr_merge(routable))), _gap(run))


def _gap(run: Run) -> str | None:
    if run.not_selected or run.earlier_nodes:
        return "only a part of the inventory is in this run"
    unknown = [
        node.name
        for node in run.nodes.values()
        if node.inspected is None or (node.has_accelerator and node.networks.management is None)
    ]
    return f"the addresses of {compress(unknown)} are not known" if unknown else None


# Most nodes have the same rules, so these are computed once for a cluster rather than once for a node.
@functools.lru_cache(maxsize=64)
def parsed(networks: str) -> Addresses:
    return Addresses.of(networks.split())


@functools.lru_cache(maxsize=64)
def difference(networks: str, *without: str) -> Addresses:
    return parsed(networks) - Addresses.union(map(parsed, without))


def turned_away(layer: Filter, peers: str) -> Addresses:
    return difference(peers, layer.peers, layer.others)
