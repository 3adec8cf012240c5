"""The content of report.json. Every other report file is made from it."""

from __future__ import annotations

import datetime
import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .. import _measurements
from .._finding import CATALOGUE, Finding
from .._model import Node, Run
from . import deltas, hardware

Document = dict[str, Any]

SCHEMA_VERSION = 1
GOOD = ("ready", "audited")
# In the order of the headline.
STATUSES = ("ready", "audited", "not_ready", "unproven", "busy", "unreachable", "not_selected")


def build(run: Run) -> Document:
    records = {name: _results(run, node) for name, node in run.nodes.items()}
    topologies = _add_descriptions(records, run.nodes.values())
    records.update({name: _without_results("not_selected") for name in run.not_selected if name not in records})
    counts = Counter(record["status"] for record in records.values())
    checks = sorted({finding["check"] for record in records.values() for finding in record["findings"]})
    return {
        "schema_version": SCHEMA_VERSION,
        "verdict": _verdict(set(counts) - {"not_selected"}),
        "partial": bool(run.not_selected),
        "counts": {status: counts[status] for status in STATUSES if counts[status]},
        "run": {
            "id": run.id,
            "started_at": _timestamp(run.started_at),
            "finished_at": _timestamp(datetime.datetime.now(datetime.timezone.utc)),
            "check_mode": run.check_mode,
            "tags": run.tags,
            "skip_tags": run.skip_tags,
        },
        "baseline": None,
        "pools": _pools(run, records),
        "checks": {check: CATALOGUE[check].title if check in CATALOGUE else check for check in checks},
        "topologies": topologies,
        "nodes": records,
    }


def _verdict(statuses: set[str]) -> str:
    if statuses == {"ready"}:
        return "ready"
    return "audited" if statuses.issubset(GOOD) else "not_ready"


def _timestamp(moment: datetime.datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _without_results(status: str) -> dict[str, Any]:
    return {
        "status": status,
        "reason": None,
        "pool": None,
        "is_live": None,
        "checked_at": None,
        "pending_changes": [],
        "changes": [],
        "not_tested": {},
        "findings": [],
    }


def _results(run: Run, node: Node) -> dict[str, Any]:
    status = run.status(node)
    return {
        **_without_results(status),
        "reason": _reason(run, node, status),
        "is_live": node.variables["readiness_root"] == "/" if node.inspected is None else node.facts.is_live,
        "checked_at": _timestamp(run.started_at),
        "pending_changes": deltas.plain(node.pending_changes),
        "changes": deltas.plain(node.changes),
        "not_tested": node.not_tested,
        "findings": [_finding(finding) for finding in node.findings],
    }


def _reason(run: Run, node: Node, status: str) -> str | None:
    """Why the node has its status, where no finding says so."""
    if status == "busy":
        return node.busy
    if status in GOOD or any(finding.counts_as("fail") or finding.counts_as("unknown") for finding in node.findings):
        return None
    if node.inspected is None:
        return node.contact.reason if node.contact else "it was not inspected"
    return f"it has no {' or '.join(sorted(run.benchmarks_asked - node.benchmarks_settled))} result"


def _finding(finding: Finding) -> dict[str, Any]:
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
    """Add what each inspected node is made of, and return the topologies that they refer to by position."""
    first_of_pool: dict[str | None, Node] = {}
    topologies: dict[str, int] = {}
    for node in nodes:
        if node.inspected is None:
            continue
        model = first_of_pool.setdefault(node.pool, node)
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


def _pools(run: Run, records: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    members: dict[str, list[str]] = {}
    for name, record in records.items():
        if record["pool"] is not None:
            members.setdefault(record["pool"], []).append(name)
    return {
        pool: {
            "nodes": names,
            "collectives": [
                {**it, "checked_at": _timestamp(run.started_at)}
                for it in deltas.plain(_measurements.of_pool(run, pool))
            ],
        }
        for pool, names in members.items()
    }
