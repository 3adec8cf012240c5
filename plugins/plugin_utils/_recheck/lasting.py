"""What a node's record takes over from run to run: who the machine is, and when it has failed and passed."""

from __future__ import annotations

from collections.abc import Iterable

from .._model.finding import Finding
from .._model.report_types import FailureRecord, KnownAsRecord, NodeRecord, ReadyRecord, SchedulerName
from .._model.run import Node


def known_as(node: Node, inspected_at: str, earlier: KnownAsRecord | None = None) -> KnownAsRecord:
    """Of a node with facts. A broken node may have lost its daemons or its accelerators, and is still the same node."""
    host, activity = node.facts.host, node.facts.activity
    running: dict[SchedulerName, object] = {"slurm": activity.slurm, "kubernetes": activity.has_kubelet}
    now: KnownAsRecord = {
        "inspected_at": inspected_at,
        "pool": node.pool,
        "schedulers": [name for name in running if running[name]],
        "hostname": host.hostname,
        "slurm_name": activity.slurm.node_name if activity.slurm and not activity.slurm.problem else None,
        "kubernetes_name": node.in_kubernetes.name if node.in_kubernetes else None,
        "machine_id": host.machine_id,
        "system_uuid": host.system_uuid,
        "boot_id": host.boot_id,
        "serial": host.serial,
    }
    if earlier:
        now["pool"] = now["pool"] or earlier["pool"]
    # Under another host name, the earlier names in a scheduler may be another machine's by now.
    if earlier and earlier["hostname"] == now["hostname"]:
        now["schedulers"] = now["schedulers"] or earlier["schedulers"]
        now["slurm_name"] = now["slurm_name"] or earlier["slurm_name"]
        now["kubernetes_name"] = now["kubernetes_name"] or earlier["kubernetes_name"]
    return now


def failures(earlier: Iterable[FailureRecord], findings: Iterable[Finding], checked_at: str) -> list[FailureRecord]:
    """`findings` has all that stands against the node, so whatever else stood was cleared by a test or a waiver."""
    standing: dict[str, str] = {}
    for finding in (it for it in findings if it.is_against and not it.waiver):
        standing[finding.check] = min(standing.get(finding.check, checked_at), finding.seen_at or checked_at)
    known: dict[str, FailureRecord] = {}
    for it in earlier:
        if it["check"] not in standing:
            known[it["check"]] = {**it, "cleared_at": it["cleared_at"] or max(checked_at, it["since"])}
        elif not it["cleared_at"]:
            standing[it["check"]] = min(standing[it["check"]], it["since"])
    known.update({check: {"check": check, "since": since, "cleared_at": None} for check, since in standing.items()})
    return [known[check] for check in sorted(known)]


def last_ready(record: NodeRecord, earlier: ReadyRecord | None) -> ReadyRecord | None:
    """It outlasts the watches that follow, in which the node is only audited."""
    if record["status"] != "ready":
        return earlier
    passed = {it["check"] for it in record["findings"] if it["status"] == "pass" and "test" in it}
    return {"at": str(record["checked_at"]), "passed": sorted(passed)}
