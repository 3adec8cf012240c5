"""One report of the whole cluster."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .._checks.waivers import STALE, review
from .._cluster_size import unlisted_nodes
from .._model import Node, Run
from .._recheck import history
from .._report import document
from .._report.document import GOOD, Document
from .checks import across_parts
from .cluster import Cluster
from .comparison import compare_pools
from .parts import Part, Record

_MISSING = "no part has a result for it"
_NOT_TESTED_SINCE = "what held it back in its own part no longer counts, but it must be run again"


def build(cluster: Cluster) -> Document:
    run, results = cluster.run, cluster.results
    _judge(cluster)
    records = {
        name: _record(run.nodes[name], results[name].record) if name in results else _missing()
        for name in cluster.names
    }
    sources: dict[Part, list[str]] = {part: [] for part in cluster.parts}
    for name, result in results.items():
        sources[result.part].append(name)
    used = [part for part in cluster.parts if sources[part]]
    titles = {check: title for part in used for check, title in part.report["checks"].items()}
    report = document.assemble(run, records, titles)
    for key in ("collectives", "attempts"):
        for pool, entries in _of_pools(cluster, key).items():
            report["pools"][pool][key] = entries
    return {
        **report,
        "verdict": "not_ready" if unlisted_nodes(run) else report["verdict"],
        "partial": report["partial"] or len(used) > 1 or used[0].report["partial"],
        "suspects": history.distinct(it for part in cluster.parts for it in part.report["suspects"]),
        "merge": {
            "parts": [_about(part, names) for part, names in sources.items()],
            "is_size_known": cluster.is_size_known,
            "missing": run.not_selected,
            "superseded": [name for name, result in results.items() if result.older],
            "not_in_inventory": cluster.not_in_inventory,
            "pools_named_apart": _pools_named_apart(run),
        },
    }


def _judge(cluster: Cluster) -> None:
    """A check that is asked again replaces what it gave in the node's part."""
    fresh = compare_pools(cluster.run)
    for node, finding in across_parts(cluster):
        fresh[node].append(finding)
    is_all_named = not unlisted_nodes(cluster.run)
    for node, findings in fresh.items():
        replaced = {finding.check for finding in findings} | ({STALE.id} if is_all_named else set())
        node.stage_findings = [finding for finding in node.stage_findings if finding.check not in replaced]
        node.add(*findings)
    if is_all_named:
        review(cluster.run)


def _record(node: Node, earlier: Record) -> Record:
    status, reason = _status(node, earlier)
    return {
        **{key: earlier[key] for key in document.without_results(status) if key != "findings"},
        "status": status,
        "reason": reason,
        "since_baseline": [],
        "findings": [document.finding_record(finding) for finding in node.findings],
    }


def _status(node: Node, earlier: Record) -> tuple[str, str | None]:
    """A merge never clears a node: one that failed in its part was kept out of the later benchmarks."""
    status = earlier["status"]
    if status != "unreachable" and node.has_failed:
        return "not_ready", None
    if status in ("unreachable", "busy"):
        return status, earlier["reason"]
    if any(finding.counts_as("unknown") for finding in node.findings):
        return "unproven", None
    return (status, None) if status in GOOD else ("unproven", earlier["reason"] or _NOT_TESTED_SINCE)


def _missing() -> Record:
    """Unlike `not_selected`, this counts against the verdict, also in a later re-check."""
    return {**document.without_results("unproven"), "reason": _MISSING}


def _of_pools(cluster: Cluster, key: str) -> dict[str, list[Any]]:
    """The parts' lists of that name, under the names that the pools have now."""
    renamed = {
        (cluster.results[node.name].part, cluster.results[node.name].record["pool"]): pool
        for pool, nodes in cluster.run.pools.items()
        for node in nodes
    }
    entries: dict[str, list[Any]] = {}
    for (part, earlier_name), pool in renamed.items():
        entries.setdefault(pool, []).extend(part.report["pools"].get(earlier_name, {key: ()})[key])
    return {pool: _without_copies(listed) for pool, listed in entries.items()}


def _without_copies(entries: Iterable[Any]) -> list[Any]:
    """A re-check repeats the collectives of its baseline, and a merge those of its parts."""
    return list({json.dumps(entry): entry for entry in entries}.values())


def _about(part: Part, names: list[str]) -> dict[str, Any]:
    run = part.report["run"]
    return {"path": part.name, "run_id": run["id"], "started_at": run["started_at"], "nodes": names}


def _pools_named_apart(run: Run) -> list[list[str]]:
    by_model: dict[str | None, list[str]] = {}
    for pool, nodes in run.pools.items():
        models = (device.model for node in nodes for device in node.facts.gpu.devices)
        by_model.setdefault(next(models, None), []).append(pool)
    named = {node.variables["readiness_pool"] for node in run.accelerator_nodes}
    return [pools for pools in by_model.values() if len(pools) > 1 and not named.isdisjoint(pools)]
