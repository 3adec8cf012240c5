"""What the page shows of one node. The page's script draws it, since the HTML for a thousand nodes would be huge."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .._model import phases
from .._model.finding import PROBLEMS
from .._model.marks import amount
from .._model.report_types import ChangeRecord, FindingRecord, NodeRecord, RailResultRecord, Report
from . import coverage, digest, places
from .tables import SYMBOLS
from .wording import as_text, label

Row = tuple[str, ...]  # its tone, and then its cells

TABLES = {
    "Problems": ("Result", "Check", "Part", "Seen", "Expected", "What to do"),
    "Not tested": ("What", "Why"),
    "Measured under load": ("Result", "Test", "Part", "Measured", "Pass mark"),
    "Pending changes": ("Setting", "Part", "Now", "To be"),
    "Changes made": ("Setting", "Part", "Before", "After"),
    "Parts": ("Part", "Model", "Serial number", "Firmware", "Place"),
    "Inspection": ("Result", "Check", "Part", "Seen", "Expected"),
}


def data(document: Report, archives: Mapping[str, str]) -> dict[str, Any]:
    """Most texts and rows are the same on all nodes, so each is stored once and named by its position."""
    texts: dict[str, int] = {}
    rows: dict[Row, int] = {}
    nodes = [
        {
            "name": as_text(name),
            "status": record["status"],
            "heading": _result(record["status"]),
            "about": _about(record),
            "archive": archives.get(name),
            "tables": [[rows.setdefault(row, len(rows)) for row in table] for table in _tables(document, record)],
        }
        for name, record in document["nodes"].items()
    ]
    cells = [[texts.setdefault(cell, len(texts)) for cell in row] for row in rows]
    return {"tables": list(TABLES.items()), "texts": list(texts), "rows": cells, "nodes": nodes}


def _result(outcome: str) -> str:
    return f"{SYMBOLS[outcome]} {label(outcome)}"


def _about(record: NodeRecord) -> str:
    serial = places.server_serial(record)
    facts = (
        record["reason"] and f"Why: {record['reason']}",
        record["last_known"] and f"Last known as {label(record['last_known'])}",
        serial and f"Server {serial}",
        record["pool"] and f"Pool {record['pool']}",
        record["address"] and f"Address {record['address']}",
        record["checked_at"] and f"Checked {record['checked_at']}",
    )
    return as_text(". ".join(filter(None, facts)))


def _tables(document: Report, record: NodeRecord) -> tuple[Iterator[Row], ...]:
    """In the order of `TABLES`."""
    problems = sorted((it for it in record["findings"] if it["status"] in PROBLEMS), key=lambda it: it["status"])
    parts = (places.of_part(record, part) for part in record.get("parts", ()))
    inspection = (it for it in record["findings"] if "test" not in it)
    return (
        (_problem(record, finding) for finding in problems),
        (("", what, why) for what, why in coverage.gaps(record).items()),
        _measured(document, record),
        map(_change, record["pending_changes"]),
        map(_change, record["changes"]),
        (("", it.name, it.model, it.serial, it.firmware, it.position) for it in parts),
        (_finding(document, finding) for finding in inspection),
    )


def _outcome(finding: FindingRecord) -> tuple[str, str]:
    outcome = "waived" if finding["waiver"] else finding["status"]
    return outcome, _result(outcome)


def _optional(value: object) -> str:
    return "" if value is None else as_text(value)


def _problem(record: NodeRecord, finding: FindingRecord) -> Row:
    part = "\n".join(map(str, places.of_finding(record, finding))) or _optional(finding["component"])
    waiver = digest.waiver_text(finding["waiver"])
    action = _optional(finding["remedy"]) + (f"\nWaived: {waiver}" if waiver else "")
    return *_outcome(finding), finding["check"], part, digest.observed(finding), _optional(finding["expected"]), action


def _change(change: ChangeRecord) -> Row:
    return "", change["setting"], _optional(change["component"]), as_text(change["before"]), as_text(change["after"])


def _finding(document: Report, finding: FindingRecord, detail: str = "") -> Row:
    check = f"{finding['check']}\n{document['checks'][finding['check']]}"
    part, expected = _optional(finding["component"]), _optional(finding["expected"])
    return *_outcome(finding), check, part, digest.observed(finding) + detail, expected


def _measured(document: Report, record: NodeRecord) -> Iterator[Row]:
    """In the order of the run. A check that passes gives only its slowest part, so the others' figures are added."""
    under_load = [(coverage.phase_of(it), it) for it in record["findings"] if "test" in it]
    for phase in phases.TITLES:
        yield from (_finding(document, it, _each_figure(record, it)) for own, it in under_load if own == phase)
        if phase == "rails" and "measurements" in record:
            yield from (_rail(name, result) for name, result in record["measurements"]["rails"].items())


def _each_figure(record: NodeRecord, finding: FindingRecord) -> str:
    known = record["measurements"]["figures"] if "measurements" in record and "seen_at" not in finding else {}
    figures = known.get(finding["check"]) or known.get(finding["check"].removeprefix("benchmark."), [])
    return f"\nEach: {', '.join(map(amount, figures))}" if figures[1:] else ""


def _rail(name: str, result: RailResultRecord) -> Row:
    figure, minimum = result["gbits_s"], result["pass_mark_gbits_s"]
    tone = "unknown" if not (figure and minimum) else "pass" if figure >= minimum else "fail"
    measured = f"{amount(figure)} Gb/s with {as_text(result['partner'])}" if figure else "no result"
    pass_mark = f"at least {amount(minimum)} Gb/s" if minimum else "none is known"
    return tone, _result(tone), "The rail's best transfer", as_text(name), measured, pass_mark
