"""Native nftables rules. An accept ends only its own base chain, so each chain that drops gets a rule of ours."""

from __future__ import annotations

import functools
import posixpath
import re
from typing import Any, Collection

from ..._base.host import Host
from ..._base.problem import Problem, parse_result
from . import boot_files, nftables_rules, verdicts
from .addresses import EVERYBODY, IPV4, IPV6, Addresses
from .layer import MARK, FirewallChange, Layer, run

_SCOPES = {"inet": EVERYBODY, "ip": IPV4, "ip6": IPV6}
_CONTAINER_TABLE = re.compile(r"kube-|kubelet|docker|calico|cilium|netavark|cni_|libvirt|lx[cd]|incus")
# iptables keeps its rules in these. nft cannot read all of them, and must not edit them.
_IPTABLES_TABLES = ("mangle", "security")
_MAX_INCLUDE_DEPTH = 8


def read_layers(host: Host, problems: list[Problem], foreign: Collection[str]) -> list[NftablesLayer]:
    """A layer for each base chain, except the `foreign` ones (`family table chain`), which another tool reads."""
    if host.which("nft") is None:
        return []
    listing = host.run(["nft", "--json", "list", "chains"])
    chains = parse_result(listing, functools.partial(nftables_rules.objects, kind="chain"), "firewall", problems) or []
    tables: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for chain in chains:
        table = (chain["family"], chain["table"])
        is_unread = chain.get("type") == "filter" and " ".join([*table, chain["name"]]) not in foreign
        if is_unread and _is_the_sites(host, chain):
            tables.setdefault(table, []).append(chain)
    layers = []
    for table, base_chains in tables.items():
        listing = host.run(["nft", "--json", "list", "table", *table])
        parsed = parse_result(listing, nftables_rules.parse, "firewall", problems)
        if parsed is not None:
            layers += [NftablesLayer(host, chain, listing.stdout, parsed) for chain in base_chains]
    return layers


def _is_the_sites(host: Host, chain: dict[str, Any]) -> bool:
    if chain["family"] not in _SCOPES or chain.get("hook") not in ("input", "output"):
        return False
    if chain["table"] == "firewalld" and not chain["name"].startswith("filter_"):
        return False
    if chain["family"] != "inet" and chain["table"] in _IPTABLES_TABLES and chain["name"].isupper():
        return boot_file_of(host, chain["family"], chain["table"], chain["name"]) is not None
    return not _CONTAINER_TABLE.match(chain["table"])


def boot_file_of(host: Host, family: str, table: str, chain: str) -> str | None:
    """The file of nftables.service, if it or one that it includes defines the chain."""
    family_pattern = r"(ip\s+)?" if family == "ip" else rf"{family}\s+"
    table_pattern = rf"\btable\s+{family_pattern}{re.escape(table)}(?![\w-])"
    chain_pattern = rf"\bchain\s+({family_pattern}{re.escape(table)}\s+)?{re.escape(chain)}(?![\w-])"
    for path in boot_files.NFTABLES:
        text = _with_includes(host, path, 0)
        if re.search(table_pattern, text) and re.search(chain_pattern, text):
            return path
    return None


def _with_includes(host: Host, path: str, depth: int) -> str:
    text = re.sub(r"#.*", "", "\n".join(boot_files.without_ours(boot_files.read(host, path))))
    patterns = re.findall(r'\binclude\s+"([^"]+)"', text) if depth < _MAX_INCLUDE_DEPTH else []
    included = [found for pattern in patterns for found in host.glob(posixpath.join("/etc", pattern))]
    return "\n".join([text, *(_with_includes(host, found, depth + 1) for found in included)])


class NftablesLayer(Layer):
    tool = "nftables"

    def __init__(self, host: Host, chain: dict[str, Any], listing: str, chains: dict[str, verdicts.Chain]) -> None:
        self._host = host
        self._table = f"{chain['family']} {chain['table']}"
        self._chain = f"{self._table} {chain['name']}"
        self.name = f"nftables {self._chain}"
        self.scope = _SCOPES[chain["family"]]
        if chain["hook"] == "output":
            self.stopped_outgoing = verdicts.stopped_outgoing(chains, chain["name"], self.scope)
            return
        self.blocked = verdicts.blocked(chains, chain["name"], self.scope)
        rules = nftables_rules.objects(listing, "rule")
        self._ours = [rule for rule in rules if rule["chain"] == chain["name"] and rule.get("comment") == MARK]
        self.peers = Addresses.union(map(nftables_rules.own_sources, self._ours))
        self.boot_file = boot_file_of(host, chain["family"], chain["table"], chain["name"])
        self.is_lasting = self.boot_file is not None
        if self.boot_file:
            lines = boot_files.read(host, self.boot_file).split("\n")
            self.saved = boot_files.saved_peers("\n".join(line for line in lines if f" rule {self._chain} " in line))

    def changes(self, peers: Addresses) -> list[FirewallChange]:
        if peers == self.peers and not peers & self.blocked:
            return []
        before = run(self._host, ["nft", "list", "chain", *self._chain.split()])
        removals = [f"delete rule {self._chain} handle {rule['handle']}" for rule in self._ours]
        make = functools.partial(self._load, [*removals, *self._rules(peers)])
        return [self._change(peers, make, lambda: self._load([f"flush chain {self._chain}", before]))]

    def boot_lines(self, peers: Addresses) -> list[str]:
        # The first two change nothing today. They keep the file loadable if the site later drops the chain from it.
        anchors = [f"add table {self._table} # {MARK}", f"add chain {self._chain} # {MARK}"]
        return [*anchors, *self._rules(peers)] if peers else []

    def _rules(self, peers: Addresses) -> list[str]:
        by_family = {"ip": peers & IPV4, "ip6": peers & IPV6}
        return [
            f'insert rule {self._chain} {family} saddr {{ {", ".join(some.networks())} }} accept comment "{MARK}"'
            for family, some in by_family.items()
            if some
        ]

    def _load(self, lines: list[str]) -> None:
        run(self._host, ["nft", "--file", "-"], stdin="\n".join([*lines, ""]))
