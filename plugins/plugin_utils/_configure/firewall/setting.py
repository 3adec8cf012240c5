"""The firewall as a setting: what is still to change on a node, and the checks that say so."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ....module_utils._settings.firewall import roster_file
from ....module_utils._settings.firewall.addresses import EVERYBODY, Addresses, summary
from ....module_utils._settings.firewall.firewalld import SECONDS_PER_ENTRY
from ....module_utils._settings.firewall.layer import SETTING
from ..._base.node_ranges import compress
from ..._engine.confirmation import UNDO_GRACE_S
from ..._model.catalogue import DeclaredSetting
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import Rule
from ..._model.run import Change, Node, Run
from ..declaration import send_change, unmet
from .peers import addresses_of, difference, parsed, turned_away
from .trust import KnownPeers, Trust, owners

_READS = "iptables-save; nft --json list table; firewall-cmd --list-all-zones"
PEERS = Check(
    "firewall.peers",
    title="The firewall admits the other accelerator nodes",
    reads=_READS,
    rule="Warns while a layer of the firewall turns away TCP from a peer's management or rail address (with "
    "`readiness_firewall: disable`, from anybody), and fails if that lasts after configure. `leave` only warns.",
)
LASTING = Check(
    "firewall.lasting",
    title="The firewall will be the same after a reboot",
    reads=f"{_READS}; /etc/ufw/ufw.conf; the link that enables firewalld",
    rule="Warns if ufw or firewalld is off but starts at boot, or if peers are in rules that no known file loads.",
)
OUTGOING = Check(
    "firewall.outgoing",
    title="The firewall lets the node's own connections out",
    reads=_READS,
    rule="Warns if ufw, iptables or nftables drops outgoing TCP to ephemeral ports, in an IP version that the "
    "node's management or rail addresses have. That is never changed.",
)
PRUNE = Check(
    "firewall.prune",
    title="Former peers are pruned only when the whole cluster is known",
    reads="the inventory",
    rule="With `readiness_firewall_prune`, warns and removes nobody if a node was left out or could not be inspected.",
)
FORMER = Check(
    "firewall.former_peers",
    title="The firewall trusts no former peer",
    reads=f"{_READS}; {roster_file.PATH}",
    rule="Warns if the collection's rules admit a node that has left the inventory, or an address that is no node's "
    "and no extra peer's. A node that is unreachable, left out by `--limit` or in another slice is still a peer.",
)
_ALL = " ".join(EVERYBODY.networks())


@functools.lru_cache(maxsize=64)
def _joined(networks: str, *extra: str) -> str:
    return " ".join((parsed(networks) | Addresses.of(extra)).networks()) if extra else networks


def _trust(cluster: KnownPeers, node: Node) -> Trust:
    return cluster.trust_for(node.facts.firewall.roster, _prunes(cluster, node))


def _peers(cluster: KnownPeers, node: Node) -> str:
    return _joined(_trust(cluster, node).peers, *node.options.firewall_extra_peers)


def _prunes(cluster: KnownPeers, node: Node) -> bool:
    return bool(node.options.firewall_prune) and cluster.gap is None


_summary = functools.lru_cache(maxsize=64)(summary)


def _blocking(cluster: KnownPeers, node: Node) -> Iterator[Change]:
    own = Addresses.of(addresses_of(node))
    for layer in node.facts.firewall.filters:
        missing = turned_away(layer, _peers(cluster, node))
        if len(missing.spans) > len(own.spans) or missing - own:
            yield Change(SETTING, layer.name, f"turns away {_summary(missing)}", "admits the peers")


def _former_peers(cluster: KnownPeers, node: Node) -> Iterator[Change]:
    for layer in node.facts.firewall.filters:
        former = difference(layer.peers, _peers(cluster, node))
        if former:
            yield Change(SETTING, layer.name, f"also trusts {_summary(former)}", "trusts only the peers")


def _replaced(cluster: KnownPeers, node: Node) -> Addresses:
    return difference(_trust(cluster, node).replaced, _peers(cluster, node))


def _moved_peers(cluster: KnownPeers, node: Node) -> Iterator[Change]:
    replaced = _replaced(cluster, node)
    for layer in node.facts.firewall.filters if replaced else ():
        trusted = parsed(layer.peers) & replaced
        if trusted:
            yield Change(SETTING, layer.name, f"trusts {_summary(trusted)}, which a peer has given up", "does not")


def _still_on(node: Node) -> Iterator[Change]:
    facts = node.facts.firewall
    services = dict.fromkeys(facts.enabled, "on at boot") | dict.fromkeys(facts.running, "on")
    yield from (Change(SETTING, name, state, "off") for name, state in services.items())
    for layer in facts.filters:
        if layer.tool not in services and turned_away(layer, _ALL):
            yield Change(SETTING, layer.name, "filters", "admits everybody")


def _changes_in(cluster: KnownPeers, node: Node) -> list[Change]:
    mode, facts = node.options.firewall, node.facts.firewall
    if mode == "leave" or facts.problems:
        return []
    if mode == "disable":
        changes = list(_still_on(node))
    else:
        dropped = _former_peers if _prunes(cluster, node) else _moved_peers
        changes = [*_blocking(cluster, node), *dropped(cluster, node)]
    return changes or [Change(SETTING, subject, "may be lost at boot", "kept after boot") for subject in facts.unsaved]


def _pending(cluster: KnownPeers, node: Node) -> list[Change]:
    """The changes, or else the update of an outdated roster, which is no fault of the node."""
    facts = node.facts.firewall
    changes = _changes_in(cluster, node)
    if changes or not _keeps_peers(node) or _trust(cluster, node).roster == facts.roster:
        return changes
    return [Change(SETTING, "list of peers", "out of date" if facts.roster else "absent", "up to date")]


def _keeps_peers(node: Node) -> bool:
    has_rules = any(layer.peers for layer in node.facts.firewall.filters)
    return has_rules and node.options.firewall == "trust_peers" and not node.facts.firewall.problems


def _args(cluster: KnownPeers, node: Node) -> dict[str, Any]:
    mode = node.options.firewall
    if mode == "disable":
        return {"mode": mode}
    return {
        "mode": mode,
        "peers": _as_option(_peers(cluster, node)),
        "former_peers": _as_option(_trust(cluster, node).replaced),
        "prune": _prunes(cluster, node),
        "roster": _trust(cluster, node).roster,
    }


@functools.lru_cache(maxsize=64)
def _as_option(networks: str) -> str | list[str]:
    """Ansible splits one string on the node, which is far cheaper than its handling of thousands of list items."""
    return networks.replace(" ", ",") or []


class _FirewallSetting(DeclaredSetting):
    def changes(self, run: Run) -> Iterator[tuple[Node, Change]]:
        cluster = KnownPeers.of(run)
        return ((node, change) for node in run.accelerator_nodes for change in _pending(cluster, node))

    def apply(self, run: Run, nodes: Sequence[Node]) -> None:
        cluster = KnownPeers.of(run.with_earlier_nodes())
        for node in nodes:
            self._send(run, node, _args(cluster, node))

    def restore(self, run: Run, node: Node) -> None:
        self._send(run, node, {"state": "restored"})

    def _send(self, run: Run, node: Node, args: dict[str, Any]) -> None:
        # The firewall under another root is not the one that the controller connects through.
        within_s = node.options.firewall_confirm_within_s if node.facts.is_live else 0
        networks = str(args.get("peers", "")).count(",") + sum(f.peers.count(" ") for f in node.facts.firewall.filters)
        extra_s = within_s + UNDO_GRACE_S + 2 * SECONDS_PER_ENTRY * networks
        send_change(run, node, self.call, {**args, "confirm_within_s": within_s}, extra_s)


def _findings(run: Run) -> Iterable[tuple[Node, Finding]]:
    cluster = KnownPeers.of(run)
    for node in run.accelerator_nodes:
        facts = node.facts.firewall
        if facts.problems:
            yield node, PEERS.unreadable(facts.problems[0])
            continue
        about_peers = (*_peer_findings(cluster, node), *_leftovers(cluster, node), *_refusal(cluster, node))
        for finding in (*about_peers, *_lasting(node), *_outgoing(node)):
            yield node, finding


def _peer_findings(cluster: KnownPeers, node: Node) -> list[Finding]:
    findings = [unmet(PEERS, node, change) for change in _changes_in(cluster, node)]
    if node.options.firewall == "leave":
        remedy = Remedy("configure", "admit the peers on every port, or set readiness_firewall to trust_peers.")
        blocking = _blocking(cluster, node)
        findings = [PEERS.warned(one.before, one.after, remedy, component=one.component) for one in blocking]
    names = ", ".join(layer.name for layer in node.facts.firewall.filters)
    return findings or [PEERS.passed(f"no peer is turned away by {names}" if names else "nothing filters")]


def _leftovers(cluster: KnownPeers, node: Node) -> Iterator[Finding]:
    """The findings about former peers, which only pruning removes."""
    if not _keeps_peers(node) or _prunes(cluster, node):
        return
    known = _trust(cluster, node)
    remedy = Remedy(
        "configure",
        "run on the whole inventory with readiness_firewall_prune, or list them in readiness_firewall_extra_peers.",
    )
    for layer in node.facts.firewall.filters:
        former = difference(layer.peers, _peers(cluster, node), known.accounted_for, known.replaced)
        if not known.knows_everybody:
            former &= parsed(known.of_departed)
        if former:
            seen = f"also trusts {_named(former, known.roster)}"
            yield FORMER.warned(seen, "only the peers", remedy, component=layer.name)
        else:
            yield FORMER.passed("no former peer is known", component=layer.name)


@functools.lru_cache(maxsize=64)
def _named(addresses: Addresses, roster: str) -> str:
    names = compress(owners(roster, addresses))
    return summary(addresses) + (f" (last seen on {names})" if names else "")


def _lasting(node: Node) -> list[Finding]:
    facts, findings = node.facts.firewall, []
    if node.options.firewall != "disable":
        for name in set(facts.enabled) - set(facts.running):
            remedy = Remedy("configure", f"start {name} and run again, or disable it.")
            findings.append(LASTING.warned("off, but on at boot", "the same after boot", remedy, component=name))
    for layer in facts.filters:
        if layer.peers and not layer.is_lasting:
            remedy = Remedy("configure", "add the peers to whatever loads these rules, or run again after a reboot.")
            findings.append(LASTING.warned("no known file loads it", "saved peers", remedy, component=layer.name))
    return findings or [LASTING.passed()]


def _outgoing(node: Node) -> list[Finding]:
    remedy = Remedy("configure", "allow outgoing TCP to the peers on every port.")
    facts = node.facts.firewall
    is_ipv6 = {":" in address for address in addresses_of(node)} or {False}
    names = sorted({name for it in is_ipv6 for name in (facts.outgoing_ipv6_filters if it else facts.outgoing_filters)})
    findings = [OUTGOING.warned("drops outgoing TCP", "allows it", remedy, component=name) for name in names]
    return findings or [OUTGOING.passed()]


def _refusal(cluster: KnownPeers, node: Node) -> Iterator[Finding]:
    if node.options.firewall_prune and node.options.firewall == "trust_peers":
        remedy = Remedy("rerun", "prune in a run that reaches the whole inventory.")
        observed = f"pruning was refused: {cluster.gap}" if cluster.gap else "a complete run"
        yield PRUNE.advised(cluster.gap is None, observed, "a complete run", remedy)


FIREWALL = _FirewallSetting(SETTING, 90, Rule((PEERS, LASTING, OUTGOING, PRUNE, FORMER), _findings))
