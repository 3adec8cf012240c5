"""The content of report.json, which meta/report.schema.json describes. The pages for people are made from it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...module_utils._base.text import natural_key
from .._base import clock
from .._model import hardware, standing
from .._model.cluster_size import unlisted_nodes
from .._model.evidence import acceptance
from .._model.evidence.rule import GOOD
from .._model.finding import Finding
from .._model.history import History, Past, history_of
from .._model.report_types import Report
from .._model.run import Node, Run
from .._recheck import differences, parts
from .._store import deltas, schema, variables

# In the order of the headline.
STATUSES = ("ready", "audited", "not_ready", "unproven", "busy", "unreachable", "not_selected")
MISSING = "no part has a result for it"
_KEPT_OF_HISTORY = ("is_afresh", "accounts_for", "ignored", "replaced", "partners")


def build(run: Run) -> Report:
    return assemble(run, {name: _record(run, name) for name in _in_order(run)}, history_of(run).titles)


def assemble(run: Run, records: dict[str, dict[str, Any]], earlier_titles: Mapping[str, str]) -> Report:
    """The report around the nodes' results."""
    history, nodes = history_of(run), reported_nodes(run)
    inspected = [nodes[name] for name in records if name in nodes and nodes[name].inspected]
    topologies = _add_descriptions(records, inspected)
    counts = Counter(record["status"] for record in records.values())
    checks = sorted({finding["check"] for record in records.values() for finding in record["findings"]})
    titles = {**earlier_titles, **{it.id: it.title for it in run.catalogue.checks.values()}}
    return {
        "schema_version": schema.VERSION,
        "verdict": _verdict(set(counts) - {"not_selected"}),
        "partial": bool(run.not_selected or unlisted_nodes(run)),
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
        "baseline": _about_baseline(run, history),
        "history": {key: getattr(history, key) for key in _KEPT_OF_HISTORY},
        "merge": None,
        "pools": _pools(run, records),
        "checks": {check: titles.get(check, check) for check in checks},
        "suspects": parts.distinct([*history.suspects, *parts.suspects_among(run, run.nodes.values())]),
        "topologies": topologies,
        "variables": variables.add_to(records, [nodes[name] for name in records if name in nodes]),
        "nodes": records,
    }


def reported_nodes(run: Run) -> dict[str, Node]:
    """Those checked now, and those whose results come from earlier reports."""
    return {**{name: past.node for name, past in history_of(run).past.items()}, **run.nodes}


def as_last_known(document: Report) -> Report:
    """The whole cluster, where the report's own statuses are only those of the selected nodes."""
    records = {name: {**it, "status": it["last_known"] or it["status"]} for name, it in document["nodes"].items()}
    return {**document, "nodes": records}


def _in_order(run: Run) -> list[str]:
    """Which host `--limit` picked must not change the order of a hostfile."""
    names = [*run.nodes, *run.not_selected]
    return sorted(names, key=natural_key) if run.not_selected else names


def _verdict(statuses: set[str]) -> str:
    if statuses == {"ready"}:
        return "ready"
    return "audited" if statuses.issubset(GOOD) else "not_ready"


def _record(run: Run, name: str) -> dict[str, Any]:
    history = history_of(run)
    if name in run.nodes:
        return _results(run, run.nodes[name])
    if name in history.past:
        return _carried_over(run, history.past[name])
    if history.baseline and history.baseline.statuses.get(name, "not_selected") != "not_selected":
        return {**without_results("unproven"), "reason": MISSING}
    return without_results("not_selected")


def without_results(status: str) -> dict[str, Any]:
    return {
        "status": status,
        "last_known": None,
        "reason": None,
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


def judged(
    run: Run, node: Node, findings: list[Finding], asked: Collection[str], checked_at: str | None = None
) -> dict[str, Any]:
    """The part of a node's record that follows from its findings. `checked_at` is given for an earlier result."""
    status, reason = node.standing(
        findings, asked, run.hours_since(checked_at) if checked_at else 0, run.has_peer(node)
    )
    acceptance.note_waived(node, findings)
    return {
        "status": status,
        "last_known": None,
        "reason": reason,
        "asked": sorted(asked),
        "accepted": deltas.plain(node.accepted),
        "findings": [finding_record(finding) for finding in findings],
    }


def _results(run: Run, node: Node) -> dict[str, Any]:
    return {
        **without_results(""),
        **judged(run, node, node.findings, run.benchmarks_asked),
        "address": node.connection_address,
        "is_live": node.options.root == "/" if node.inspected is None else node.facts.is_live,
        "checked_at": clock.written(run.started_at),
        "pending_changes": deltas.plain(node.pending_changes),
        "changes": deltas.plain(node.changes),
        "since_baseline": deltas.plain(list(differences.since_baseline(run, node))),
        "not_tested": node.not_tested,
    }


def judged_again(run: Run, node: Node, findings: list[Finding], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """An earlier record, with the status that its findings give today."""
    return {
        **{key: earlier.get(key, blank) for key, blank in without_results("").items()},
        **judged(run, node, findings, earlier["asked"], earlier["checked_at"]),
        "since_baseline": [],
    }


def _carried_over(run: Run, past: Past) -> dict[str, Any]:
    record = judged_again(run, past.node, standing.carried_findings(run, past), past.record)
    if history_of(run).baseline is None:
        record.update(status="not_selected", last_known=record["status"])
    return record


def finding_record(finding: Finding) -> dict[str, Any]:
    remedy, waiver = finding.remedy, finding.waiver
    return {
        "check": finding.check,
        "status": finding.status,
        "component": finding.component,
        "observed": deltas.plain(finding.observed),
        "expected": deltas.plain(finding.expected),
        "source": finding.source,
        "remedy": str(remedy) if remedy else None,
        "remedy_kind": remedy.kind if remedy else None,
        "waiver": {"reason": waiver.reason, "expires": waiver.expires} if waiver else None,
        **({"test": deltas.plain(finding.test)} if finding.test else {}),
        **({"seen_at": finding.seen_at} if finding.seen_at else {}),
    }


def _add_descriptions(records: dict[str, dict[str, Any]], nodes: Iterable[Node]) -> list[dict[str, Any]]:
    """Add what each node is made of, and return the topologies that they refer to by position."""
    models: dict[tuple[str | None, ...], Node] = {}
    topologies: dict[str, int] = {}
    for node in nodes:
        # Each part of a merged cluster has its own long list of peers, which must not be stored for every node.
        model = models.setdefault((node.pool, *(layer.peers for layer in node.facts.firewall.filters)), node)
        topology, measured = hardware.topology(node), node.measurements
        records[node.name].update(
            pool=node.pool,
            networks=deltas.plain(node.networks),
            measurements={
                key: deltas.plain(getattr(measured, key)) for key in ("rails", "collectives", "figures", "software")
            },
            parts=hardware.parts(node.facts),
            topology=topologies.setdefault(json.dumps(topology), len(topologies)) if topology else None,
            facts_like=None if node is model else model.name,
            facts=deltas.plain(node.facts) if node is model else deltas.difference(model.facts, node.facts),
        )
    return [json.loads(topology) for topology in topologies]


def _about_baseline(run: Run, history: History) -> dict[str, Any] | None:
    if history.baseline is None:
        return None
    about = {key: getattr(history.baseline, key) for key in ("path", "run_id", "finished_at")}
    return {**about, "rechecked": list(run.nodes), "partners": history.partners}


def _pools(run: Run, records: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    members: dict[str, list[str]] = {}
    for name, record in records.items():
        if record["pool"] is not None:
            members.setdefault(record["pool"], []).append(name)
    return {
        pool: {
            "nodes": names,
            "collectives": _collectives(run, pool, names),
            "attempts": deltas.plain(run.measurements[pool].attempts),
        }
        for pool, names in members.items()
    }


def _collectives(run: Run, pool: str, members: list[str]) -> list[dict[str, Any]]:
    """This run's, and in a re-check also the wider ones of earlier runs."""
    measured = deltas.plain(run.measurements[pool].collectives)
    results = [{**result, "checked_at": clock.written(run.started_at)} for result in measured]
    if any(name not in run.nodes for name in members):
        widest = max((result["nodes"] for result in results), default=0)
        results += [result for result in history_of(run).collectives.get(pool, ()) if result["nodes"] > widest]
    return results
