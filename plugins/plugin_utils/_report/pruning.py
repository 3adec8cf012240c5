"""Removes old runs under `readiness_keep_reports`, but none that a later run or a vendor may still need."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from .._base import clock
from .._model.report_types import NodeRecord, Report
from .._recheck.earlier import folders_in
from .._recheck.parts import CLEARED
from .._store import folder, json_file

_OUR_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z-[0-9a-f]{8}")


def prune(report: Report, own: Path, keep: int) -> str | None:
    """Call it once `report` is in its folder `own`. Returns what went wrong."""
    runs = [it for it in folders_in(str(own.parent)) if _OUR_NAME.fullmatch(it.name)]
    needed = tuple(folder.name_for(clock.parsed(moment)) for moment in set(_needed_runs(report)))
    # After a diagnosis, `latest` has only links to a report.
    in_use = {own.resolve(), own.with_name("latest").joinpath(json_file.NAME).resolve().parent}
    in_use.update([Path(report["baseline"]["path"]).parent] if report["baseline"] else ())
    for old in runs[keep:]:
        if old.resolve() not in in_use and not old.name.startswith(needed) and _is_superseded(old, report):
            try:
                (old / json_file.NAME).unlink(missing_ok=True)  # First, so that no run reads half a folder.
                shutil.rmtree(old)
            except FileNotFoundError:
                continue  # Another run is removing it too.
            except OSError as error:
                return f"The old report {old} could not be removed ({error.strerror})."
    return None


def _needed_runs(report: Report) -> Iterator[str]:
    """When they began."""
    records = report["nodes"]
    for record in records.values():
        yield from _evidence(record)
        if "facts" not in record and "known_as" in record:
            yield record["known_as"]["inspected_at"]  # Only that run tells which parts the node had.
    # A part that is back after a reboot, perhaps in another node, failed in a run whose own failure is cleared.
    if any(it["check"] == CLEARED.id and it["status"] == "fail" for own in records.values() for it in own["findings"]):
        for suspect in (it for it in report["suspects"] if it["node"] in records):
            failures = records[suspect["node"]].get("failures", ())
            yield from (it["since"] for it in failures if it["check"] == suspect["check"])
    for subnet in report.get("subnets", ()):
        findings = (it["finding"] for it in subnet["findings"])
        yield from (it.get("seen_at", subnet["read_at"]) for it in findings if it["status"] == "fail")


def _evidence(record: NodeRecord) -> Iterator[str]:
    """The runs that first saw, and that last saw, each failure that stands."""
    yield from (it["since"] for it in record.get("failures", ()) if not it["cleared_at"])
    for finding in (it for it in record["findings"] if it["status"] in ("fail", "unknown")):
        yield finding.get("seen_at") or str(record["checked_at"])


def _is_superseded(old: Path, report: Report) -> bool:
    """Whether `report` has taken over all that it says. The folder may also have reports of other nodes."""
    if old.name not in report["history"]["accounts_for"]:
        return False
    try:
        earlier = json_file.read(old / json_file.NAME)
    except json_file.UnusableReport:
        return False
    checked = {name: record for name, record in earlier["nodes"].items() if record["checked_at"]}
    ours = {name for name in checked if name in report["nodes"] and report["nodes"][name]["checked_at"]}
    is_failed = (it["status"] == "fail" for name in checked.keys() - ours for it in checked[name]["findings"])
    return 2 * len(ours) > len(checked) and not any(is_failed)
