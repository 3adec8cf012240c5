"""The content of report.json, which meta/report.schema.json describes. The pages for people are made from it."""

from __future__ import annotations

import datetime
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._parsers.text import natural_key
from .. import _measurements
from .._cluster_size import unlisted_nodes
from .._finding import CATALOGUE, Finding
from .._model import Node, Run
from .._recheck import differences, history
from .._recheck.state import Baseline, baseline_of
from . import deltas, hardware, variables

Document = dict[str, Any]

SCHEMA_VERSION = 1
GOOD = ("ready", "audited")
# In the order of the headline.
STATUSES = ("ready", "audited", "not_ready", "unproven", "busy", "unreachable", "not_selected")


def build(run: Run) -> Document:
    baseline = baseline_of(run)
    records = {name: _record(run, name) for name in _in_order(run)}
    return assemble(run, records, baseline.report["checks"] if baseline else {})


def assemble(run: Run, records: dict[str, dict[str, Any]], earlier_titles: Mapping[str, str]) -> Document:
    """The report around the nodes' results."""
    baseline, nodes = baseline_of(run), reported_nodes(run)
    inspected = [nodes[name] for name in records if name in nodes and nodes[name].inspected]
    topologies = _add_descriptions(records, inspected)
    counts = Counter(record["status"] for record in records.values())
    checks = sorted({finding["check"] for record in records.values() for finding in record["findings"]})
    titles = {**earlier_titles, **{it.id: it.title for it in CATALOGUE.values()}}
    return {
        "schema_version": SCHEMA_VERSION,
        "verdict": _verdict(set(counts) - {"not_selected"}),
        "partial": bool(run.not_selected or unlisted_nodes(run)),
        "node_count": run.variables["readiness_node_count"],
        "counts": {status: counts[status] for status in STATUSES if counts[status]},
        "run": {
            "id": run.id,
            "started_at": _timestamp(run.started_at),
            "finished_at": _timestamp(datetime.datetime.now(datetime.timezone.utc)),
            "check_mode": run.check_mode,
            "tags": run.tags,
            "skip_tags": run.skip_tags,
        },
        "baseline": _about_baseline(run, baseline) if baseline else None,
        "merge": None,
        "pools": _pools(run, records),
        "checks": {check: titles.get(check, check) for check in checks},
        "suspects": history.suspects(run),
        "topologies": topologies,
        "variables": variables.add_to(records, [nodes[name] for name in records if name in nodes]),
        "nodes": records,
    }


def reported_nodes(run: Run) -> dict[str, Node]:
    """Those checked now, and those whose results come from the baseline."""
    baseline = baseline_of(run)
    return {**(baseline.nodes if baseline else {}), **run.nodes}


def _in_order(run: Run) -> list[str]:
    """Which host `--limit` picked must not change the order of a hostfile."""
    names = [*run.nodes, *run.not_selected]
    return sorted(names, key=natural_key) if run.not_selected else names


def _verdict(statuses: set[str]) -> str:
    if statuses == {"ready"}:
        return "ready"
    return "audited" if statuses.issubset(GOOD) else "not_ready"


def _timestamp(moment: datetime.datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _record(run: Run, name: str) -> dict[str, Any]:
    baseline = baseline_of(run)
    if name in run.nodes:
        return _results(run, run.nodes[name])
    return _carried_over(baseline, name) if baseline and name in baseline.nodes else without_results("not_selected")


def without_results(status: str) -> dict[str, Any]:
    return {
        "status": status,
        "reason": None,
        "pool": None,
        "address": None,
        "is_live": None,
        "checked_at": None,
        "pending_changes": [],
        "changes": [],
        "since_baseline": [],
        "not_tested": {},
        "findings": [],
    }


def _results(run: Run, node: Node) -> dict[str, Any]:
    status = run.status(node)
    return {
        **without_results(status),
        "reason": _reason(run, node, status),
        "address": node.connection_address,
        "is_live": node.variables["readiness_root"] == "/" if node.inspected is None else node.facts.is_live,
        "checked_at": _timestamp(run.started_at),
        "pending_changes": deltas.plain(node.pending_changes),
        "changes": deltas.plain(node.changes),
        "since_baseline": deltas.plain(list(differences.since_baseline(run, node))),
        "not_tested": node.not_tested,
        "findings": [finding_record(finding) for finding in node.findings],
    }


def _carried_over(baseline: Baseline, name: str) -> dict[str, Any]:
    earlier = baseline.report["nodes"][name]
    record: dict[str, Any] = {key: earlier[key] for key in without_results("")} | {"since_baseline": []}
    failures = baseline.partners.get(name)
    if failures:
        record.update(status="not_ready", findings=[*record["findings"], *map(finding_record, failures)])
    return record


def _reason(run: Run, node: Node, status: str) -> str | None:
    """Why the node has its status, where no finding says so."""
    if status != "unproven" or any(finding.counts_as("unknown") for finding in node.findings):
        return None
    if node.inspected is None:
        return node.contact.reason if node.contact else "it was not inspected"
    return f"it has no {' or '.join(sorted(run.benchmarks_asked - node.benchmarks_settled))} result"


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
    }


def _add_descriptions(records: dict[str, dict[str, Any]], nodes: Iterable[Node]) -> list[dict[str, Any]]:
    """Add what each node is made of, and return the topologies that they refer to by position."""
    models: dict[tuple[str | None, ...], Node] = {}
    topologies: dict[str, int] = {}
    for node in nodes:
        # Each part of a merged cluster has its own long list of peers, which must not be stored for every node.
        model = models.setdefault((node.pool, *(layer.peers for layer in node.facts.firewall.filters)), node)
        topology, measured = hardware.topology(node), _measurements.of_node(node)
        records[node.name].update(
            pool=node.pool,
            networks=deltas.plain(node.networks),
            measurements=deltas.plain({"rails": measured.rails, "collectives": measured.collectives}),
            parts=hardware.parts(node.facts),
            topology=topologies.setdefault(json.dumps(topology), len(topologies)) if topology else None,
            facts_like=None if node is model else model.name,
            facts=deltas.plain(node.facts) if node is model else deltas.difference(model.facts, node.facts),
        )
    return [json.loads(topology) for topology in topologies]


def _about_baseline(run: Run, baseline: Baseline) -> dict[str, Any]:
    return {
        "path": baseline.path,
        "run_id": baseline.report["run"]["id"],
        "finished_at": baseline.date,
        "rechecked": list(run.nodes),
        "partners": list(baseline.partners),
    }


def _pools(run: Run, records: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    members: dict[str, list[str]] = {}
    for name, record in records.items():
        if record["pool"] is not None:
            members.setdefault(record["pool"], []).append(name)
    return {
        pool: {
            "nodes": names,
            "collectives": _collectives(run, pool, names),
            "attempts": deltas.plain(_measurements.attempts_of(run, pool)),
        }
        for pool, names in members.items()
    }


def _collectives(run: Run, pool: str, members: list[str]) -> list[dict[str, Any]]:
    """This run's, and in a re-check also the wider ones of the baseline."""
    measured = deltas.plain(_measurements.of_pool(run, pool))
    results = [{**result, "checked_at": _timestamp(run.started_at)} for result in measured]
    baseline = baseline_of(run)
    if baseline and any(name not in run.nodes for name in members):
        widest = max((result["nodes"] for result in results), default=0)
        earlier = baseline.report["pools"].get(pool, {}).get("collectives", ())
        results += [result for result in earlier if result["nodes"] > widest]
    return results
