"""Who a node's peers are, and which of them a firewall turns away."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import netaddr

from ....module_utils._settings.firewall.addresses import Addresses
from ....module_utils._settings.firewall.facts import Filter
from ..._base.node_ranges import compress
from ..._model.networks import Management
from ..._model.run import Node, Run


def addresses_by_port(node: Node) -> dict[str, str]:
    management = node.networks.management
    rails = {rail.name: rail.address.partition("/")[0] for rail in node.networks.rails if rail.address}
    if management is None:
        return rails
    others = {f"management {number}": it for number, it in enumerate(_other_sources(node, management), 2)}
    return {"management": management.address, **others, **rails}


def _other_sources(node: Node, management: Management) -> list[str]:
    """An IPv6 interface often has a static address and one of its own making, and may connect from either."""
    if ":" not in management.address:
        return []
    held = (it.addresses for it in node.facts.network.interfaces if it.name == management.interface)
    addresses = {address.partition("/")[0] for address in next(held, []) if ":" in address}
    return sorted(addresses - {management.address})


def addresses_of(node: Node) -> Iterable[str]:
    return addresses_by_port(node).values()


def networks_of(addresses: Iterable[str]) -> str:
    """The fewest that hold exactly these addresses, without those of loopback, separated by spaces."""
    routable = [address for address in map(netaddr.IPAddress, addresses) if not address.is_loopback()]
    return " ".join(map(str, netaddr.cidr_merge(routable)))


def gap_in(run: Run) -> str | None:
    """Why the addresses seen in this run may not be all."""
    if run.not_selected or not all(run.is_seen_now(node) for node in run.nodes.values()):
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
