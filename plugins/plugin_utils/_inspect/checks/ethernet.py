"""What IP networking adds to the fabric: RoCE addresses, MTUs, bonds and routes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from netaddr import IPNetwork

from ....module_utils._probes.network import Interface, NetworkFacts
from ..._model.finding import Check, Finding, Remedy
from ..._model.networks import Rail, is_within
from ..._model.rules import node_check, pool_check, usual_value
from ..._model.run import Node


def _roce_rails(node: Node) -> list[Rail]:
    return [rail for rail in node.networks.rails if rail.is_hca and rail.link_layer == "Ethernet" and rail.is_active]


def _interfaces(node: Node) -> dict[str | None, Interface]:
    return {interface.name: interface for interface in node.facts.network.interfaces}


@node_check(
    "rdma.roce_gid",
    title="Each RoCE rail has a RoCE v2 address",
    reads="/sys/class/infiniband/*/ports/*/gids",
    rule="Fails for a rail with no routable RoCE v2 GID. The index is looked up for each port on each run.",
)
def roce_gid(check: Check, node: Node) -> Iterator[Finding]:
    remedy = Remedy("configure", "give the rail's interface an IP address.")
    unreadable = {port.name for port in node.facts.rdma.ports if not port.has_gid_table}
    for rail in _roce_rails(node):
        if rail.name in unreadable:
            unread = Remedy("configure", "update the RDMA driver, or leave the port out with readiness_rails.")
            yield check.unknown("sysfs does not give the types of the port's GIDs", unread, component=rail.name)
            continue
        observed = "none" if rail.gid_index is None else f"index {rail.gid_index}"
        yield check.required(rail.gid_index is not None, observed, "a RoCE v2 GID", remedy, component=rail.name)


@pool_check(
    "rdma.roce_mtu",
    title="RoCE rails have the same MTU",
    reads="/sys/class/net/*/mtu",
    rule="Fails for another MTU than `readiness_expect.rail_mtu`, or else than most rails in the pool have. "
    "A tie warns on all. The switches' MTU is not seen.",
)
def roce_mtu(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    rails = [(node, rail, _interfaces(node).get(rail.interface)) for node in nodes for rail in _roce_rails(node)]
    mtus = [(node, rail, interface.mtu) for node, rail, interface in rails if interface and interface.mtu]
    usual = usual_value(mtu for _node, _rail, mtu in mtus)
    remedy = Remedy("configure", "set the same MTU on every rail's interface and switch port.")
    for node, rail, mtu in mtus:
        expected = node.options.expect.rail_mtu or usual
        if expected:
            yield node, check.required(mtu == expected, mtu, expected, remedy, component=rail.name)
        else:
            yield node, check.warned(mtu, "one MTU in the pool", remedy, component=rail.name)


@node_check(
    "network.bond",
    title="Bonds have all their members up",
    reads="/sys/class/net/*/bonding and /sys/class/net/*/speed",
    rule="A member that is down, or that a bond which spreads its traffic runs slower or leaves idle, fails a bond "
    "under a rail. It warns on any other bond that is in use.",
)
def bond(check: Check, node: Node) -> Iterator[Finding]:
    interfaces = _interfaces(node)
    carriers = [interfaces[rail.interface] for rail in node.networks.rails if rail.interface in interfaces]
    under_rails = {name for interface in carriers for name in (interface.name, *interface.lower)}
    for interface in interfaces.values():
        if interface.bond_members:
            flaw = _bond_flaw(interface, [interfaces[name] for name in interface.bond_members if name in interfaces])
            if flaw:
                yield check.finding("fail" if interface.name in under_rails else "warn", *flaw, interface.name)
            else:
                yield check.passed("all up", "all up", component=interface.name)


def _bond_flaw(bond: Interface, members: list[Interface]) -> tuple[str, str, Remedy] | None:
    """What was seen, what was expected, and the remedy."""
    cable = Remedy("reseat", "check that member's cable and switch port.")
    if down := [member.name for member in members if member.state != "up"]:
        return f"{', '.join(down)} down", "all up", cable
    rates = {member.name: member.mbits_s / 1000 for member in members if member.mbits_s}
    if not (bond.uses_all_members and rates):
        return None
    slowest = min(rates, key=rates.__getitem__)
    if rates[slowest] < max(rates.values()):
        return f"{slowest} at {rates[slowest]:g} Gb/s", f"{max(rates.values()):g} Gb/s", cable
    if bond.mbits_s and bond.mbits_s / 1000 < sum(rates.values()):
        remedy = Remedy("configure", "put the members' switch ports into one LACP group, across switches with MLAG.")
        return f"only {bond.mbits_s / 1000:g} Gb/s of its members is in use", f"{sum(rates.values()):g} Gb/s", remedy
    return None


@node_check(
    "network.subnet_overlap",
    title="Traffic leaves by the interface it was meant for",
    reads="ip route and ip rule",
    rule="Warns if the management interface or a RoCE rail shares a subnet with another interface and has no routing "
    "rule of its own. Fails if the management subnet is routed through the other one. IPoIB rails may share a subnet.",
)
def subnet_overlap(check: Check, node: Node) -> Iterator[Finding]:
    network, management = node.facts.network, node.networks.management
    if network.problems or management is None:
        yield from (check.unreadable(problem) for problem in network.problems[:1] if management)
        return
    remedy = Remedy("configure", "give each interface its own subnet, or a routing rule for its source address.")
    overlaps = _overlaps(network, {management.interface, *(rail.interface for rail in _roce_rails(node))})
    for subnet, names in overlaps.items():
        carrier = _carrier(network, management.address) if management.interface in names else None
        observed = f"{subnet} is on {', '.join(names)}"
        if carrier not in (None, management.interface):
            expected = f"management traffic on {management.interface}"
            yield check.failed(f"{observed}; {carrier} carries it", expected, remedy, component=carrier)
        else:
            yield check.warned(observed, "one interface a subnet", remedy, component=",".join(names))
    if not overlaps:
        yield check.passed("no overlap")


def _overlaps(network: NetworkFacts, watched: set[str | None]) -> dict[str, list[str]]:
    ruled_subnets = [selector for selector in network.rule_selectors if selector[0].isdigit() and "." in selector]
    addresses = [(it.name, IPNetwork(address)) for it in network.interfaces for address in it.addresses]
    unruled = [
        (name, address.cidr)
        for name, address in addresses
        if address.size > 1 and name not in network.rule_selectors and not is_within(str(address), ruled_subnets)
    ]
    overlaps: dict[str, set[str]] = {}
    for (name, subnet), (other_name, other) in combinations(unruled, 2):
        if name != other_name and watched & {name, other_name} and (subnet in other or other in subnet):
            overlaps.setdefault(str(max(subnet, other, key=lambda it: it.size)), set()).update((name, other_name))
    return {subnet: sorted(names) for subnet, names in overlaps.items()}


def _carrier(network: NetworkFacts, address: str) -> str | None:
    """The interface that the kernel picks: the longest prefix, then the lowest metric, then the first listed."""
    routes = [route for route in network.routes if route.table == "main" and route.destination != "default"]
    matching = [route for route in routes if is_within(address, [route.destination])]
    best = min(matching, key=lambda route: (-IPNetwork(route.destination).prefixlen, route.metric), default=None)
    return best.interface if best else None
