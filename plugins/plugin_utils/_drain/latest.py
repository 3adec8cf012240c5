"""The latest report, reduced to what a scheduler needs to know of each node."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._base import clock
from .._inspect.checks.contact import REACHABLE
from .._model.evidence import proofs
from .._model.evidence.rule import GOOD
from .._model.report_types import KnownAsRecord, NodeRecord, Report, ReportedStatus
from .._model.run import Node, Run
from .._recheck.machines import require_known_names, require_same_place
from .._recheck.parts import VOLATILE_CHECKS
from .._report.drain_reason import UNDER_LOAD, DrainMark, spelled
from .._store import json_file

_OF_HISTORY = "history."


@dataclass
class NodePasses:
    """When a node was last shown to be well. Its status is not enough: where reports were lost, it knows no failure."""

    cleared: dict[str, str]  # by check
    read_well: dict[str, str]  # by an inspection, which says nothing of a load
    waived: set[tuple[str, str]]  # checks and parts
    proven_anew_at: str | None  # when the machine came under this name, if it has been ready since

    def cover(self, check: str, mark: DrainMark) -> bool:
        parts = [part for part in mark.parts[check] if part != UNDER_LOAD] or [""]
        moments = [self.cleared.get(check), self.proven_anew_at]
        moments += [] if UNDER_LOAD in mark.parts[check] else [self.read_well.get(check)]
        return any(it and it >= mark.since for it in moments) or all((check, part) in self.waived for part in parts)


@dataclass
class NodeVerdict:
    name: str
    status: ReportedStatus
    address: str | None
    known_as: KnownAsRecord | None
    leaf_group: str | None
    is_described: bool  # whether the report has its facts, so that no leaf group means none
    failed: dict[str, list[str]]  # the parts, by check
    failed_at: str  # when the last of those failures was found
    is_for_other_work: bool  # it has never had an accelerator
    why_not_returned: str | None  # whatever it was drained for
    passes: NodePasses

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
        # A merge is as old as its parts.
        dates = (str(record["checked_at"]) for record in records.values())
        made_at = min(dates) if report["merge"] else report["run"]["finished_at"]
        if not _is_recent(run, made_at):
            limit = clock.length(3600 * run.options.drain_max_age_hours)
            raise json_file.UnusableReport(
                f"is stale: it is of {made_at}, and readiness_drain_max_age_hours allows {limit}. "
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
    failed = _failed(record)
    is_for_other_work = proofs.INSPECTED in failed and known is not None and known["pool"] is None
    began = (it["since"] for it in record.get("failures", ()) if spelled(it["check"]) in failed)
    return NodeVerdict(
        name,
        status,
        record["address"],
        known,
        leaf_group=record["cabling"]["leaf_group"] if "cabling" in record else None,
        is_described="facts" in record,
        failed={} if is_for_other_work else failed,
        failed_at=max(began, default=""),
        is_for_other_work=is_for_other_work,
        why_not_returned=_why_not_returned(run, report, record, status),
        passes=_passes(run, record),
    )


def _failed(record: NodeRecord) -> dict[str, list[str]]:
    failed: dict[str, list[str]] = {}
    for it in (it for it in record["findings"] if it["status"] == "fail" and not it["waiver"]):
        parts = failed.setdefault(spelled(it["check"]), [])
        named = [*(it["component"] or "").split(","), UNDER_LOAD * ("test" in it)]
        parts += [part for part in named if part and part not in parts]
    return failed


def _why_not_returned(run: Run, report: Report, record: NodeRecord, status: ReportedStatus) -> str | None:
    if status not in GOOD:
        return f"it is {status.replace('_', ' ')}"
    if record.get("is_held"):
        return "another run is working on it"
    # A run of many hours has read its nodes' health again at its end.
    is_of_this_run = record["checked_at"] == report["run"]["started_at"]
    if not (is_of_this_run or _is_recent(run, str(record["checked_at"]))):
        return f"its result is of {record['checked_at']}"
    return None


def _passes(run: Run, record: NodeRecord) -> NodePasses:
    ready, read_well = record.get("last_ready"), _read_well(record)
    cleared = [(it["check"], it["cleared_at"]) for it in record.get("failures", ()) if it["cleared_at"]]
    if ready:
        # Being ready stands in for a lost past, but not for a check that the run could not ask.
        of_history = (check for check in run.catalogue.checks if check.startswith(_OF_HISTORY))
        proven = (*ready["passed"], *read_well, *VOLATILE_CHECKS, *of_history)
        cleared += [(check, ready["at"]) for check in proven]
    waived = (it for it in record["findings"] if it["waiver"] and it["status"] == "fail")
    return NodePasses(
        cleared={spelled(check): moment for check, moment in sorted(cleared)},  # The latest comes last.
        read_well=dict.fromkeys(read_well, str(record["checked_at"])),
        waived={(spelled(it["check"]), part) for it in waived for part in (it["component"] or "").split(",")},
        proven_anew_at=record.get("replaced_at") if ready else None,
    )


def _read_well(record: NodeRecord) -> set[str]:
    """Not the checks that pass after any reboot, or for want of a past, nor those that have a doubt about a part."""
    passed = {it["check"] for it in record["findings"] if it["status"] == "pass"} - VOLATILE_CHECKS
    passed -= {it["check"] for it in record["findings"] if it["status"] == "warn"}
    return {REACHABLE.id, *(spelled(check) for check in passed if not check.startswith(_OF_HISTORY))}
