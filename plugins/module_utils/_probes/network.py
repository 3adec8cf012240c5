"""Network interfaces, their addresses and the routes that choose between them."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._base.host import Host
from .._base.problem import Problem, parse_result
from .._parsers import iproute
from .pci import address_behind

CLASS = "/sys/class/net"


@dataclass
class Interface:
    name: str
    state: str | None = None
    mtu: int | None = None
    addresses: list[str] = field(default_factory=list)
    pci_address: str | None = None
    lower: list[str] = field(default_factory=list)  # what a VLAN, bridge or bond is built on
    bond_members: list[str] | None = None
    mbits_s: int | None = None  # None without a link; of a bond, the sum of the members that may send
    bond_mode: str | None = None

    @property
    def uses_all_members(self) -> bool:
        return self.bond_mode in ("802.3ad", "balance-xor", "balance-rr")


@dataclass
class NetworkFacts:
    interfaces: list[Interface] = field(default_factory=list)
    routes: list[iproute.Route] = field(default_factory=list)
    rule_selectors: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def probe(host: Host) -> NetworkFacts:
    facts = NetworkFacts()
    listed, routes, rules = host.run_all(
        [["ip", "-o", "addr", "show"], ["ip", "-o", "route", "show", "table", "all"], ["ip", "rule", "show"]]
    )
    addresses = parse_result(listed, iproute.parse_addresses, "addresses", facts.problems) or {}
    facts.routes = parse_result(routes, iproute.parse_routes, "routes", facts.problems) or []
    facts.rule_selectors = parse_result(rules, iproute.parse_rule_selectors, "rules", facts.problems) or []
    for name in sorted({*host.list_dir(CLASS), *addresses}):
        # A container host has hundreds of virtual interfaces with no address and no hardware.
        if name in addresses or host.exists(f"{CLASS}/{name}/device") or host.exists(f"{CLASS}/{name}/bonding"):
            facts.interfaces.append(_read_interface(host, name, addresses.get(name, [])))
    return facts


def _read_interface(host: Host, name: str, addresses: list[str]) -> Interface:
    folder = f"{CLASS}/{name}"
    members = host.read(f"{folder}/bonding/slaves")
    lower = [entry[len("lower_") :] for entry in host.list_dir(folder) if entry.startswith("lower_")]
    return Interface(
        name=name,
        state=host.read(f"{folder}/operstate"),
        mtu=host.read_int(f"{folder}/mtu"),
        addresses=addresses,
        pci_address=address_behind(host, folder),
        lower=sorted({*lower, *(members or "").split()}),
        bond_members=None if members is None else members.split(),
        mbits_s=max(host.read_int(f"{folder}/speed") or 0, 0) or None,
        bond_mode=(host.read(f"{folder}/bonding/mode") or "").partition(" ")[0] or None,
    )
