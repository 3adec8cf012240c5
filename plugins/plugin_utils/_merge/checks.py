"""What can be wrong between slices that are each fine alone."""

from __future__ import annotations

import functools
import ipaddress
from collections.abc import Hashable, Iterable, Iterator

from ...module_utils._settings.firewall.addresses import Addresses, summary
from .._base import clock
from .._base.node_ranges import compress
from .._configure.firewall.peers import addresses_of, difference, networks_of
from .._configure.firewall.setting import PEERS
from .._model.finding import Check, Finding, Remedy
from .._model.history import History
from .._model.marks import amount, far_below
from .._model.report_types import SuspectRecord
from .._model.run import Node, Run
from .._recheck import parts
from .._recheck.results import StoredReport
from .cluster import MergedCluster

_READS = "the reports in readiness_merge_paths"
ADDRESSES = Check(
    "merge.addresses",
    title="No two nodes have the same address",
    reads=_READS,
    rule="Fails for a management or rail address that another node of the pool has too, and warns if that node is in "
    "another pool.",
)
AGE = Check(
    "merge.age",
    title="The results are from about the same time",
    reads=_READS,
    rule="Unknown for a result that is more than `readiness_merge_max_age_hours` older than the newest, so that an "
    "earlier round cannot stand in for a part that is missing.",
)
FIREWALL = Check(
    "merge.firewall",
    title="The firewall admits the nodes of the other parts",
    reads=_READS,
    rule="Fails if a layer of the firewall turns away a node of the same pool. Warns with `readiness_firewall: leave`, "
    "and after an audit if a full run of the node's part would leave it so.",
)
PARTNER = Check(
    "merge.partner",
    title="Each node was tested with another of its pool",
    reads=_READS,
    rule="Unknown for a node that passed as the only one of its pool in its part, if other parts have more.",
)
SPEED = Check(
    "merge.speed",
    title="Each part is as fast as the others",
    reads=_READS,
    rule="Warns if a rail, or a collective within the node, is an outlier among all the pool's results at the same "
    "pass mark or message size, by `readiness_pass_marks.below_peers_percent`.",
)
SUPERSEDED = Check(
    "merge.superseded",
    title="No newer result hides a failure",
    reads=_READS,
    rule="Warns if the node failed a check in an older part and no longer does.",
)

Verdicts = Iterator[tuple[Node, Finding]]


def across_slices(cluster: MergedCluster) -> Verdicts:
    yield from _ages(cluster)
    yield from _addresses(cluster.run)
    yield from _hidden_failures(cluster)
    yield from _cleared_errors(cluster)
    for nodes in cluster.run.pools.values():
        yield from _firewalls(cluster, nodes)
        yield from _partners(cluster, nodes)
        yield from _speeds(nodes)


def _by_slice(cluster: MergedCluster, nodes: list[Node]) -> dict[StoredReport, list[Node]]:
    groups: dict[StoredReport, list[Node]] = {}
    for node in nodes:
        groups.setdefault(cluster.results[node.name].source, []).append(node)
    return groups


def _ages(cluster: MergedCluster) -> Verdicts:
    newest = clock.parsed(max(result.checked_at for result in cluster.results.values()))
    remedy = Remedy("rerun", "run this part again, or raise readiness_merge_max_age_hours.")
    for name, result in cluster.results.items():
        node, hours = cluster.run.nodes[name], (newest - clock.parsed(result.checked_at)).total_seconds() / 3600
        limit = node.options.merge_max_age_hours
        if hours > limit:
            reason = f"its result of {result.checked_at} is {hours:.0f} hours older than the newest"
            yield node, AGE.finding("unknown", reason, f"at most {limit:g} hours", remedy)
        else:
            yield node, AGE.passed(f"within {limit:g} hours of the newest")


def _addresses(run: Run) -> Verdicts:
    own = {node: [it for it in dict.fromkeys(addresses_of(node)) if _is_routed(it)] for node in run.accelerator_nodes}
    holders: dict[str, dict[str | None, list[str]]] = {}
    for node, addresses in own.items():
        for address in addresses:
            holders.setdefault(address, {}).setdefault(node.pool, []).append(node.name)
    remedy = Remedy("configure", "give each node its own address, or name the machine in only one inventory.")
    for node, addresses in own.items():
        findings = []
        for address in addresses:
            pools = holders[address]
            is_in_pool = len(pools[node.pool]) > 1
            if is_in_pool or len(pools) > 1:
                names = pools[node.pool] if is_in_pool else next(it for at, it in pools.items() if at != node.pool)
                others = compress(name for name in names[:4] if name != node.name)
                judge = ADDRESSES.failed if is_in_pool else ADDRESSES.warned
                findings.append(judge(f"also on {others}", "an address of its own", remedy, component=address))
        yield from ((node, finding) for finding in findings or [ADDRESSES.passed("its own")])


def _is_routed(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return not (parsed.is_loopback or parsed.is_link_local)


def _hidden_failures(cluster: MergedCluster) -> Verdicts:
    remedy = Remedy("configure", "make sure that it was repaired, then leave the older report out.")
    for name, older in cluster.superseded.items():
        node = cluster.run.nodes[name]
        still_failing = {finding.check for finding in node.findings if finding.status == "fail"}
        failed_at = {it.check: result.checked_at for result in older for it in result.findings if it.status == "fail"}
        for check in sorted(failed_at.keys() - still_failing):
            if not check.startswith("merge."):
                observed = f"it failed {check} at {failed_at[check]}"
                yield node, SUPERSEDED.warned(observed, "a repair", remedy, component=check)


def suspects(cluster: MergedCluster) -> list[SuspectRecord]:
    listed = [
        *cluster.run.state(History).suspects,
        *(it for source in cluster.slices for it in source.report["suspects"]),
    ]
    return parts.distinct(sorted(listed, key=lambda suspect: suspect["seen_on"]))


def _cleared_errors(cluster: MergedCluster) -> Verdicts:
    """Look for the suspects of all reports, since a slice knows only those of the reports that it was given."""
    listed = suspects(cluster)
    return parts.still_installed(listed, cluster.run.accelerator_nodes) if listed else iter(())


def _firewalls(cluster: MergedCluster, nodes: list[Node]) -> Verdicts:
    peers = _networks(nodes)
    subnets = summary(Addresses.of({subnet for node in nodes for subnet in _subnets(node)}))
    remedy = Remedy("configure", f"add {subnets} to readiness_firewall_extra_peers, and run the parts again.")
    shown = functools.cache(functools.partial(summary, most=3))
    for members in _by_slice(cluster, nodes).values():
        own_slice = _networks(members)
        for node in members:
            is_audited = not cluster.results[node.name].record["asked"]
            only_warns = is_audited or node.options.firewall == "leave"
            judge = FIREWALL.warned if only_warns else FIREWALL.failed
            findings = [
                judge(f"turns away {shown(missing)}", "admits the pool", remedy, component=layer)
                for layer, missing in _shut_out(node, peers, own_slice)
            ]
            yield from ((node, finding) for finding in findings or [FIREWALL.passed("admits the other parts")])


def _shut_out(node: Node, peers: str, own_slice: str) -> Iterator[tuple[str, Addresses]]:
    """The peers that each layer turns away, but for those that a full run of the node's slice would admit."""
    admitted_later: list[str] = []
    if any(finding.check == PEERS.id and finding.is_problem for finding in node.findings):
        is_to_be_off = node.options.firewall == "disable"
        admitted_later = [peers] if is_to_be_off else [own_slice, *node.options.firewall_extra_peers]
    own = Addresses.of(addresses_of(node))
    for layer in node.facts.firewall.filters:
        missing = difference(peers, layer.peers, layer.others, *admitted_later)
        if len(missing.spans) > len(own.spans) or missing - own:
            yield layer.name, missing


def _networks(nodes: list[Node]) -> str:
    return networks_of(address for node in nodes for address in addresses_of(node))


def _subnets(node: Node) -> Iterator[str]:
    if node.networks.management:
        yield node.networks.management.subnet
    yield from (rail.address for rail in node.networks.rails if rail.address)


def _partners(cluster: MergedCluster, nodes: list[Node]) -> Verdicts:
    remedy = Remedy("rerun", "run it again together with another node of its pool.")
    for node in nodes if len(nodes) > 1 else ():
        result = cluster.results[node.name]
        then = result.pool
        if "collective" in result.record["asked"] and not node.is_unfit_for_load and then and len(then["nodes"]) == 1:
            yield node, PARTNER.unknown("it was alone in its pool, so no test across nodes has run on it", remedy)


def _speeds(nodes: list[Node]) -> Verdicts:
    figures = {node: list(_figures(node)) for node in nodes}
    alike: dict[Hashable, list[float]] = {}
    for kind, _component, figure, _unit in (entry for entries in figures.values() for entry in entries):
        alike.setdefault(kind, []).append(figure)
    percent = nodes[0].options.pass_marks.below_peers_percent
    floors = {kind: far_below(values, percent) for kind, values in alike.items()}
    remedy = Remedy("configure", "compare this part's switches, cooling and settings with those of the others.")
    for node, entries in figures.items():
        findings = [
            SPEED.warned(f"{amount(figure)} {unit}", f"at least {amount(floors[kind])} {unit}", remedy, component=name)
            for kind, name, figure, unit in entries
            if figure < floors[kind]
        ]
        # A node that failed is slow for a reason that has its own finding.
        if entries and not node.is_unfit_for_load:
            yield from ((node, finding) for finding in findings or [SPEED.passed("as the pool")])


def _figures(node: Node) -> Iterable[tuple[Hashable, str, float, str]]:
    """What it can be compared with, what was measured, the figure and its unit."""
    measured = node.measurements
    for name, rail in measured.rails.items():
        if rail.gbits_s:
            yield rail.pass_mark_gbits_s, name, rail.gbits_s, "Gb/s"
    for result in measured.collectives:
        if result.busbw_gbytes_s and result.curve:
            yield (result.operation, result.curve[-1][0]), result.operation, result.busbw_gbytes_s, "GB/s"
