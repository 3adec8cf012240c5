"""The content of report.json, which meta/report.schema.json describes. The pages for people are made from it."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial

from ...module_utils._base.text import natural_key
from .._base import clock
from .._benchmarks.soak.findings import SPEED as SOAK_SPEED
from .._fabric import groups
from .._model import hardware, standing
from .._model.cluster_size import unlisted_nodes
from .._model.evidence import acceptance
from .._model.evidence.rule import GOOD
from .._model.finding import Finding
from .._model.history import History
from .._model.report_types import (
    SCHEMA_VERSION,
    BaselineRecord,
    CollectiveRecord,
    FindingRecord,
    KnownAsRecord,
    MergeRecord,
    NodeRecord,
    PoolCollectiveRecord,
    PoolRecord,
    Report,
    ReportedStatus,
    ReportVerdict,
    SuspectRecord,
    TopologyRecord,
)
from .._model.run import Node, Run
from .._model.subnets import under_waivers
from .._recheck import differences, lasting, news, parts
from .._store import deltas, variables
from .._store.records import finding_record, subnet_record
from . import order, places, soak_summary

# In the order of the headline.
STATUSES: tuple[ReportedStatus, ...] = (
    "ready",
    "audited",
    "not_ready",
    "unproven",
    "busy",
    "unreachable",
    "not_selected",
)


def build(run: Run) -> Report:
    records = {name: _record(run, name) for name in _in_report_order(run)}
    suspects = parts.distinct([*run.state(History).suspects, *parts.suspects_among(run, run.nodes.values())])
    return assemble(run, records, suspects, partial(_pool, run))


def assemble(
    run: Run,
    records: dict[str, NodeRecord],
    suspects: list[SuspectRecord],
    describe_pool: Callable[[str, list[str]], PoolRecord],
    merge: MergeRecord | None = None,
    is_partial: bool = False,
) -> Report:
    """The report around the nodes' records. `describe_pool` is given a pool's name and its nodes."""
    history, known = run.state(History), reported_nodes(run)
    nodes = [known[name] for name in records if name in known]
    groups.assign(nodes)
    subnets = list(map(subnet_record, under_waivers(run, nodes)))
    of_fabric = [it["finding"] for subnet in subnets for it in subnet["findings"]]
    topologies = _add_descriptions(records, (node for node in nodes if node.inspected))
    counts = Counter(record["status"] for record in records.values())
    of_nodes = (finding for record in records.values() for finding in record["findings"])
    checks = sorted({finding["check"] for finding in itertools.chain(of_nodes, of_fabric)})
    is_barred = (merge and unlisted_nodes(run)) or any(it["status"] == "fail" and not it["waiver"] for it in of_fabric)
    titles = {**history.titles, **{it.id: it.title for it in run.catalogue.checks.values()}}
    pools: dict[str, list[str]] = {}
    for name, record in records.items():
        if record["pool"] is not None:
            pools.setdefault(record["pool"], []).append(name)
    return {
        "schema_version": SCHEMA_VERSION,
        "verdict": "not_ready" if is_barred else _verdict(set(counts) - {"not_selected"}),
        "partial": bool(is_partial or run.not_selected or unlisted_nodes(run)),
        "cluster_name": run.options.cluster_name,
        "node_count": run.options.node_count,
        "counts": {status: counts[status] for status in STATUSES if counts[status]},
        "run": {
            "id": run.id,
            "started_at": clock.written(run.started_at),
            "finished_at": clock.written(clock.now()),
            "check_mode": run.check_mode,
            "tags": run.tags,
            "skip_tags": run.skip_tags,
        },
        "watch": news.of_run(run) if run.is_watch else None,
        "baseline": _about_baseline(run, history),
        "history": {
            "is_afresh": history.is_afresh,
            "accounts_for": history.accounts_for,
            "ignored": history.ignored,
            "replaced": history.replaced,
            "partners": history.partners,
        },
        "merge": merge,
        "pools": {pool: describe_pool(pool, members) for pool, members in pools.items()},
        "checks": {check: titles.get(check, check) for check in checks},
        "order": order.compare(run, nodes, records),
        "suspects": suspects,
        "subnets": subnets,
        "topologies": topologies,
        "variables": variables.add_to(records, nodes),
        "nodes": records,
    }


def reported_nodes(run: Run) -> dict[str, Node]:
    """The nodes checked now, and those whose results come from earlier reports."""
    return {**{name: past.node for name, past in run.state(History).past.items()}, **run.nodes}


def _in_report_order(run: Run) -> list[str]:
    """All names. Under `--limit` they are sorted, so that the hosts it picked do not move in a hostfile."""
    names = [*run.nodes, *run.not_selected]
    return sorted(names, key=natural_key) if run.not_selected else names


def _verdict(statuses: set[ReportedStatus]) -> ReportVerdict:
    if statuses == {"ready"}:
        return "ready"
    return "audited" if statuses.issubset(GOOD) else "not_ready"


def _record(run: Run, name: str) -> NodeRecord:
    history = run.state(History)
    if name in run.nodes:
        return _checked_now(run, run.nodes[name])
    if past := history.past.get(name):
        record = judged_again(run, past.node, standing.carried_findings(run, past), past.record)
        return record if history.baseline else {**record, "status": "not_selected", "last_known": record["status"]}
    if history.baseline and history.baseline.statuses.get(name, "not_selected") != "not_selected":
        return missing()
    return _blank("not_selected")


def missing() -> NodeRecord:
    """The record of a node that no slice has a result for. It counts against the verdict, also in a re-check."""
    return _blank("unproven", "no part has a result for it")


def _blank(status: ReportedStatus, reason: str | None = None) -> NodeRecord:
    return {
        "status": status,
        "last_known": None,
        "reason": reason,
        "pool": None,
        "address": None,
        "is_live": None,
        "checked_at": None,
        "asked": [],
        "pending_changes": [],
        "changes": [],
        "since_baseline": [],
        "not_tested": {},
        "accepted": [],
        "findings": [],
    }


def _judged(run: Run, node: Node, findings: list[Finding], asked: Collection[str], age_hours: float) -> NodeRecord:
    """A record with only what follows from the node's findings."""
    acceptance.note_waived(node, findings)
    return {
        **_blank(*node.standing(findings, asked, age_hours, run.has_peer(node))),
        "asked": sorted(asked),
        "accepted": deltas.plain(node.accepted),
        "findings": [_finding_record(node, finding) for finding in findings],
    }


def _checked_now(run: Run, node: Node) -> NodeRecord:
    past, now = run.state(History).past.get(node.name), clock.written(run.started_at)
    # Also what stood in reports that overlapped the last one, or that a release without this list wrote.
    stood = lasting.failures(past.record.get("failures", ()), past.failures, past.checked_at) if past else []
    record: NodeRecord = {
        **_judged(run, node, node.findings, run.benchmarks_asked, age_hours=0),
        "address": node.connection_address,
        "is_live": node.options.root == "/" if node.inspected is None else node.facts.is_live,
        "checked_at": now,
        "failures": lasting.failures(stood, node.findings, now),
        "news": news.of_node(run, node) if run.is_watch else [],
        "is_held": node.busy is not None and node.busy.kind == "other_run",
        "pending_changes": deltas.plain(node.pending_changes),
        "changes": deltas.plain(node.changes),
        "since_baseline": deltas.plain(list(differences.since_baseline(run, node))),
        "not_tested": node.not_tested,
        "phase_seconds": {phase: round(seconds) for phase, seconds in run.timing.seconds.items()},
    }
    is_replaced = node.name in run.state(History).replaced
    record["replaced_at"] = now if is_replaced else past.record.get("replaced_at") if past else None
    record["last_ready"] = lasting.last_ready(record, past.record.get("last_ready") if past else None)
    known = _known_as(past.inspected or past.node, past.record) if past else None
    if known := lasting.known_as(node, now, known) if node.inspected else known:
        record["known_as"] = known
    return record


def _known_as(node: Node, earlier: NodeRecord) -> KnownAsRecord | None:
    if "known_as" in earlier or not node.inspected:
        return earlier.get("known_as")
    return lasting.known_as(node, str(earlier["checked_at"]))


def judged_again(run: Run, node: Node, findings: list[Finding], earlier: NodeRecord) -> NodeRecord:
    """An earlier record, with the status that its findings give today."""
    record: NodeRecord = {
        **_judged(run, node, findings, earlier["asked"], run.hours_since(str(earlier["checked_at"]))),
        "address": earlier["address"],
        "is_live": earlier["is_live"],
        "checked_at": earlier["checked_at"],
        "pending_changes": earlier["pending_changes"],
        "changes": earlier["changes"],
        "not_tested": earlier["not_tested"],
        "phase_seconds": earlier.get("phase_seconds", {}),
        "failures": lasting.failures(earlier.get("failures", ()), findings, str(earlier["checked_at"])),
        "news": [],
        "replaced_at": earlier.get("replaced_at"),
        "last_ready": earlier.get("last_ready"),
        "is_held": earlier.get("is_held", False),
    }
    if known := _known_as(node, earlier):
        record["known_as"] = known
    return record


def _finding_record(node: Node, finding: Finding) -> FindingRecord:
    record = finding_record(finding)
    if finding.is_problem:
        rail = next((it.name for it in node.networks.rails if it.interface and it.interface == finding.component), None)
        if places := node.cabling.places(rail or finding.component):
            record["switch_ports"] = places
    return record


def _add_descriptions(records: dict[str, NodeRecord], nodes: Iterable[Node]) -> list[TopologyRecord]:
    """Add what each node is made of, and return the topologies that they refer to by position."""
    models: dict[tuple[str | None, ...], Node] = {}
    topologies: dict[str, int] = {}
    for node in nodes:
        # Each slice of a merged cluster has its own long list of peers, which must not be stored for every node.
        model = models.setdefault((node.pool, *(layer.peers for layer in node.facts.firewall.filters)), node)
        record, topology = records[node.name], hardware.topology(node)
        record["pool"] = node.pool
        record["networks"] = deltas.plain(node.networks)
        record["cabling"] = deltas.plain(node.cabling)
        record["measurements"] = {
            "rails": deltas.plain(node.measurements.rails),
            "collectives": deltas.plain(node.measurements.collectives),
            "figures": node.measurements.figures,
            "ballots": node.measurements.ballots,
            "software": node.measurements.software,
        }
        record["parts"] = hardware.parts(node.facts)
        places.note_serials(record)
        record["topology"] = topologies.setdefault(json.dumps(topology), len(topologies)) if topology else None
        record["facts_like"] = None if node is model else model.name
        record["facts"] = deltas.plain(node.facts) if node is model else deltas.difference(model.facts, node.facts)
    return [json.loads(topology) for topology in topologies]


def _about_baseline(run: Run, history: History) -> BaselineRecord | None:
    if history.baseline is None:
        return None
    return {
        "path": history.baseline.path,
        "run_id": history.baseline.run_id,
        "finished_at": history.baseline.finished_at,
        "rechecked": list(run.nodes),
        "partners": history.partners,
    }


def _pool(run: Run, pool: str, members: list[str]) -> PoolRecord:
    """With this run's collectives, and in a re-check also the wider ones of earlier runs."""
    measured, checked_at = run.measurements[pool], clock.written(run.started_at)
    own: list[CollectiveRecord] = deltas.plain(measured.collectives)
    results: list[PoolCollectiveRecord] = [{**it, "checked_at": checked_at} for it in own]
    if any(name not in run.nodes for name in members):
        widest = max((result["nodes"] for result in results), default=0)
        results += [result for result in run.state(History).collectives.get(pool, ()) if result["nodes"] > widest]
    findings = (
        (name, it) for name in members if name in run.nodes and measured.soaks for it in run.nodes[name].findings
    )
    slow = {f"{name} {it.component}" for name, it in findings if it.check == SOAK_SPEED.id and it.is_problem}
    return {
        "nodes": members,
        "collectives": results,
        "attempts": deltas.plain(measured.attempts),
        "soaks": [soak_summary.summary(soak, slow) for soak in measured.soaks],
        "training": deltas.plain(measured.training),
        "storage": deltas.plain(measured.storage),
    }
