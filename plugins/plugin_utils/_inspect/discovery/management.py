"""Which interface is for management."""

from __future__ import annotations

import ipaddress

from netaddr import IPNetwork

from ....module_utils._probes.network import NetworkFacts
from ..._model.networks import Doubt, Management, is_within

VARIABLE = "readiness_management_subnet"
_CONTAINER_INTERFACES = (
    *("lo", "docker", "podman", "br-", "virbr", "veth"),
    *("cni", "flannel", "cali", "tunl", "kube-", "cilium"),
)


def find_management(
    network: NetworkFacts, subnet: str | None, connection_address: str | None, storage_subnets: list[str]
) -> tuple[Management | None, Doubt | None]:
    addresses = [(interface.name, address) for interface in network.interfaces for address in interface.addresses]
    if subnet:
        declared = [entry for entry in addresses if is_within(entry[1], [subnet])]
        return _first(declared, f"its address is in {VARIABLE}"), None
    addresses = [entry for entry in addresses if not entry[0].startswith(_CONTAINER_INTERFACES)]
    connected = [entry for entry in addresses if _is_same(entry[1], connection_address)]
    if connected:
        return _first(connected, "Ansible connects to its address"), None
    addresses = [entry for entry in addresses if not is_within(entry[1], storage_subnets)] or addresses
    defaults = [route for route in network.routes if route.destination == "default" and route.table == "main"]
    lowest = min((route.metric for route in defaults), default=0)
    gateways = {route.interface for route in defaults if route.metric == lowest}
    routed = [entry for entry in addresses if entry[0] in gateways]
    candidates = list(dict.fromkeys(name for name, _address in routed or addresses))
    if len(candidates) > 1:
        question = f"{', '.join(candidates)} could each be the management interface; took {candidates[0]}"
        return _first(routed or addresses, "the first of several candidates"), Doubt(question, VARIABLE)
    return _first(routed or addresses, "it has the default route" if routed else "no other has an address"), None


def _is_same(address: str, other: str | None) -> bool:
    """An inventory can spell an IPv6 address in many ways."""
    try:
        return ipaddress.ip_interface(address).ip == ipaddress.ip_address((other or "").strip("[]"))
    except ValueError:
        return False


def _first(addresses: list[tuple[str, str]], reason: str) -> Management | None:
    if not addresses:
        return None
    interface, address = addresses[0]
    return Management(interface, str(IPNetwork(address).ip), str(IPNetwork(address).cidr), reason)
