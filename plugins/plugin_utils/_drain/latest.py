"""The latest report, reduced to what a scheduler needs to know of each node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .._base import clock
from .._model.evidence import proofs
from .._model.evidence.rule import GOOD
from .._model.report_types import KnownAsRecord, NodeRecord, Report, ReportedStatus
from .._model.run import Node, Run
from .._recheck.machines import require_known_names, require_same_place
from .._recheck.parts import VOLATILE_CHECKS
from .._report.drain_reason import spelled
from .._store import json_file

REACHABLE = "node.reachable"


@dataclass
class NodeVerdict:
    name: str
    status: ReportedStatus
    address: str | None
    known_as: KnownAsRecord | None
    leaf_group: str | None
    is_described: bool  # whether the report has its facts, so that no leaf group means none
    failed: dict[str, list[str]]  # the parts, by check
    why_not_returned: str | None  # whatever it was drained for
    passed: set[str] = field(default_factory=set)  # the checks that it could be returned from

    @property
    def pool(self) -> str | None:
        return self.known_as["pool"] if self.known_as else None


def read(run: Run, inventory: Mapping[str, Node]) -> tuple[str, dict[str, NodeVerdict]]:
    """The name of the report's folder, and the nodes of the inventory that it has a result for. Raises UserError."""
    path = Path(run.options.report_dir).expanduser().absolute() / "latest" / json_file.NAME
    with json_file.blaming(f"Nothing was changed: {path}"):
        if not path.exists():
            raise json_file.UnusableReport("does not exist. Run cluster_watch.yml or cluster_ready.yml first")
        path = path.resolve()
        report = json_file.read(path)
        records = {name: record for name, record in report["nodes"].items() if record["checked_at"]}
        require_known_names(records, inventory)
        require_same_place(records, inventory)
        if not _is_recent(run, report["run"]["finished_at"]):
            limit = clock.length(3600 * run.options.drain_max_age_hours)
            raise json_file.UnusableReport(
                f"is stale: it is of {report['run']['finished_at']}, and readiness_drain_max_age_hours allows {limit}. "
                "Run cluster_watch.yml first"
            )
        if not any("failures" in record for record in records.values()):
            raise json_file.UnusableReport("does not name the nodes as schedulers do. Run cluster_watch.yml first")
    return path.parent.name, {name: _verdict(run, report, name) for name in records if name in inventory}


def _is_recent(run: Run, moment: str) -> bool:
    """A time in the future has no age that could be trusted."""
    return abs(run.hours_since(moment)) <= run.options.drain_max_age_hours


def _verdict(run: Run, report: Report, name: str) -> NodeVerdict:
    record = report["nodes"][name]
    status, known = record["last_known"] or record["status"], record.get("known_as")
    failed: dict[str, list[str]] = {}
    for it in (it for it in record["findings"] if it["status"] == "fail" and not it["waiver"]):
        parts = failed.setdefault(spelled(it["check"]), [])
        parts += [part for part in (it["component"] or "").split(",") if part and part not in parts]
    if proofs.INSPECTED in failed and known and known["pool"] is None:
        failed = {}  # It has never had an accelerator, so it is a machine for other work that is in the inventory.
    leaf_group = record["cabling"]["leaf_group"] if "cabling" in record else None
    objection = _why_not_returned(run, report, record, status)
    return NodeVerdict(
        name,
        status,
        record["address"],
        known,
        leaf_group,
        "facts" in record,
        failed,
        objection,
        _passed(record, status),
    )


def _why_not_returned(run: Run, report: Report, record: NodeRecord, status: ReportedStatus) -> str | None:
    if status not in GOOD:
        return f"it is {status.replace('_', ' ')}"
    if record.get("is_held"):
        return "another run is working on it"
    # A run of many hours has read its nodes' health again at its end.
    is_of_this_run = record["checked_at"] == report["run"]["started_at"] and not report["merge"]
    if not (is_of_this_run or _is_recent(run, str(record["checked_at"]))):
        return f"its result is of {record['checked_at']}"
    return None


def _passed(record: NodeRecord, status: ReportedStatus) -> set[str]:
    """A good status is not enough: where the earlier reports were lost, it knows nothing of a failure under load."""
    cleared = (it["check"] for it in record.get("failures", ()) if it["cleared_at"])
    waived = (it["check"] for it in record["findings"] if it["waiver"])
    seen_well = (
        it["check"]
        for it in record["findings"]
        if it["status"] == "pass" and (status == "ready" or it["check"] not in VOLATILE_CHECKS)
    )
    return {REACHABLE, *map(spelled, (*cleared, *waived, *seen_well))}
