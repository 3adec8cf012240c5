"""iptables' filter tables, whether ufw, a saved file or nothing at all loads them.

Peers live in a chain of ours, which one transaction replaces. Calling `ufw allow` for each would take an hour on a
large cluster.
"""

from __future__ import annotations

import posixpath
from dataclasses import dataclass

from ..._base.host import Host
from ..._base.problem import Problem, parse_result
from . import boot_files, iptables_rules, verdicts
from .addresses import IPV4, IPV6, Addresses
from .layer import MARK, FirewallChange, Layer, run

_UFW_ENTRY = {4: "ufw-before-input", 6: "ufw6-before-input"}


@dataclass(frozen=True)
class Variant:
    """The legacy and the nft backend keep separate rules, as do IPv4 and IPv6, and the kernel applies them all."""

    command: str
    version: int
    is_legacy: bool
    is_default: bool


def variants(host: Host) -> list[Variant]:
    """Those that are installed and may hold rules. Listing a legacy table that is not loaded would load it."""
    found = []
    for version, stem, loaded in ((4, "iptables", "ip_tables_names"), (6, "ip6tables", "ip6_tables_names")):
        default = host.which(f"{stem}-save")
        if default is None:
            continue
        is_legacy = posixpath.basename(host.resolve(default)) in ("xtables-legacy-multi", "xtables-multi")
        other = f"{stem}-nft" if is_legacy else f"{stem}-legacy"
        installed = [Variant(stem, version, is_legacy, True)]
        if host.which(f"{other}-save"):
            installed.append(Variant(other, version, not is_legacy, False))
        has_legacy_rules = "filter" in (host.read(f"/proc/net/{loaded}") or "").split()
        found += [variant for variant in installed if has_legacy_rules or not variant.is_legacy]
    return found


def read_layers(host: Host, problems: list[Problem]) -> list[IptablesLayer]:
    present = variants(host)
    listings = host.run_all([[f"{variant.command}-save", "-t", "filter"] for variant in present])
    layers = []
    for variant, listing in zip(present, listings):
        if "incompatible" in listing.stderr + listing.stdout[:200] and host.which("nft"):
            continue  # Written with nft, and read with it.
        chains = parse_result(listing, iptables_rules.parse, "firewall", problems)
        if chains:
            layers.append(IptablesLayer(host, variant, listing.stdout, chains))
    return layers


class IptablesLayer(Layer):
    def __init__(self, host: Host, variant: Variant, listing: str, chains: dict[str, verdicts.Chain]) -> None:
        self.variant, self.chains = variant, chains
        self._host, self._listing = host, listing
        self._jumps = [line for line in listing.splitlines() if line.endswith(f" -j {MARK}")]
        # A disabled ufw leaves its chains behind, empty.
        is_ufw = f"-A {_UFW_ENTRY[variant.version]} " in listing
        self._entry = _UFW_ENTRY[variant.version] if is_ufw else "INPUT"
        self.tool = "ufw" if is_ufw else "iptables"
        self.name = ("ufw" if variant.version == 4 else "ufw (IPv6)") if is_ufw else variant.command
        self.scope = IPV4 if variant.version == 4 else IPV6
        self.blocked = verdicts.blocked(chains, "INPUT", self.scope)
        self.stopped_outgoing = verdicts.stopped_outgoing(chains, "OUTPUT", self.scope)
        if self._jumps:
            self.peers = Addresses.union(rule.sources for rule in chains[MARK].rules) & self.scope
        files = (boot_files.UFW if is_ufw else boot_files.IPTABLES)[variant.version]
        self.boot_file = boot_files.with_filter_table(host, files) if variant.is_default else None
        self.is_lasting = self.boot_file is not None
        if self.boot_file:
            self.saved = boot_files.saved_peers(boot_files.read(host, self.boot_file))

    def changes(self, peers: Addresses) -> list[FirewallChange]:
        if peers == self.peers and not peers & self.blocked:
            return []
        return [self._replacement(peers)]

    def leftovers(self) -> list[FirewallChange]:
        """Our chain outlives the jump to it when ufw is disabled."""
        return [self._replacement(self.peers)] if MARK in self.chains and not self.peers else []

    def boot_lines(self, peers: Addresses) -> list[str]:
        if not peers:
            return []
        sources = ("" if network.endswith("/0") else f" -s {network}" for network in peers.networks())
        accepts = [f"-A {MARK}{source} -j ACCEPT" for source in sources]
        # Where the site admits established connections anyway, only first packets need to walk through the list.
        established = iptables_rules.parse("\n".join(boot_files.without_ours(self._listing)), "ESTABLISHED")
        is_stateful = peers != self.scope and not verdicts.blocked(established, "INPUT", self.scope)
        first_packets = " -m conntrack --ctstate NEW" if is_stateful else ""
        return [f":{MARK} - [0:0]", *accepts, f"-I {self._entry} 1{first_packets} -j {MARK}"]

    def _replacement(self, peers: Addresses) -> FirewallChange:
        def make() -> None:
            unhook = [f"-D{jump[2:]}" for jump in self._jumps]
            self._load([*unhook, *(self.boot_lines(peers) or [f"-F {MARK}", f"-X {MARK}"])])

        return self._change(peers, make, self._put_back)

    def _put_back(self) -> None:
        """Reload every chain that an incoming packet can meet, but for those of container platforms."""
        names = self._reachable("INPUT", set()) | ({MARK} & self.chains.keys())
        lines = self._listing.splitlines()
        declared = [line for line in lines if line.startswith(":") and line[1:].split()[0] in names]
        rules = [line for line in lines if line.startswith("-A ") and line.split()[1] in names]
        drop_ours = [] if MARK in names else [f"-X {MARK}"]
        self._load([*declared, *([f":{MARK} - [0:0]"] if drop_ours else []), "-F INPUT", *rules, *drop_ours])

    def _reachable(self, name: str, seen: set[str]) -> set[str]:
        if name in self.chains and name not in seen and not verdicts.CONTAINER_CHAIN.match(name):
            seen.add(name)
            for rule in self.chains[name].rules:
                self._reachable(rule.target, seen)
        return seen

    def _load(self, lines: list[str]) -> None:
        load(self._host, self.variant, ["*filter", *lines, "COMMIT"])


def load(host: Host, variant: Variant, lines: list[str]) -> None:
    run(host, [f"{variant.command}-restore", "--wait", "--noflush"], stdin="\n".join([*lines, ""]))
