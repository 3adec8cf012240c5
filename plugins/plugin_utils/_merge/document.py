"""One report of the whole cluster."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .._model.cluster_size import unlisted_nodes
from .._model.finding import Finding
from .._model.history import history_of
from .._model.report_types import Report
from .._model.run import Run
from .._recheck.results import StoredReport
from .._recheck.waiver_review import STALE, review
from .._report import document
from .checks import across_parts, suspects
from .cluster import MergedCluster
from .comparison import compare_pools


def build(cluster: MergedCluster) -> Report:
    run, results = cluster.run, cluster.results
    _judge(cluster)
    records = {
        name: document.judged_again(run, run.nodes[name], run.nodes[name].findings, results[name].record)
        if name in results
        else _missing()
        for name in cluster.names
    }
    sources: dict[StoredReport, list[str]] = {part: [] for part in cluster.parts}
    for name, result in results.items():
        sources[result.source].append(name)
    used = [part for part in cluster.parts if sources[part]]
    titles = {check: title for part in used for check, title in part.report["checks"].items()}
    report = document.assemble(run, records, {**history_of(run).titles, **titles})
    for key in ("collectives", "attempts"):
        for pool, entries in _of_pools(cluster, key).items():
            report["pools"][pool][key] = entries
    return {
        **report,
        "verdict": "not_ready" if unlisted_nodes(run) else report["verdict"],
        "partial": report["partial"] or len(used) > 1 or used[0].report["partial"],
        "suspects": suspects(cluster),
        "merge": {
            "parts": [_about(part, names) for part, names in sources.items()],
            "is_size_known": cluster.is_size_known,
            "missing": run.not_selected,
            "superseded": [name for name, older in cluster.superseded.items() if older],
            "not_in_inventory": cluster.not_in_inventory,
            "pools_named_apart": _pools_named_apart(run),
        },
    }


def _judge(cluster: MergedCluster) -> None:
    """A check that is asked again replaces what it gave in the node's part."""
    fresh = compare_pools(cluster.run)
    for node, finding in across_parts(cluster):
        fresh[node].append(finding)
    is_all_named = not unlisted_nodes(cluster.run)
    for node, findings in fresh.items():
        replaced = {finding.check for finding in findings} | ({STALE.id} if is_all_named else set())
        node.stage_findings = [it for it in node.stage_findings if it.check not in replaced or _is_from_load(it)]
        node.add(*findings)
    if is_all_named:
        review(cluster.run)


def _is_from_load(finding: Finding) -> bool:
    """The stored facts are from before the load, and from the node's own run. They cannot take these back."""
    return finding.test is not None or (finding.seen_at is not None and not finding.check.startswith("merge."))


def _missing() -> dict[str, Any]:
    """Unlike `not_selected`, this counts against the verdict, also in a later re-check."""
    return {**document.without_results("unproven"), "reason": document.MISSING}


def _of_pools(cluster: MergedCluster, key: str) -> dict[str, list[Any]]:
    """The parts' lists of that name, under the names that the pools have now."""
    renamed = {
        (cluster.results[node.name].source, cluster.results[node.name].record["pool"]): pool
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


def _about(part: StoredReport, names: list[str]) -> dict[str, Any]:
    run = part.report["run"]
    return {"path": part.name, "run_id": run["id"], "started_at": run["started_at"], "nodes": names}


def _pools_named_apart(run: Run) -> list[list[str]]:
    by_model: dict[str | None, list[str]] = {}
    for pool, nodes in run.pools.items():
        models = (device.model for node in nodes for device in node.facts.gpu.devices)
        by_model.setdefault(next(models, None), []).append(pool)
    named = {node.options.pool for node in run.accelerator_nodes}
    return [pools for pools in by_model.values() if len(pools) > 1 and not named.isdisjoint(pools)]
