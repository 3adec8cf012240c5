"""punch_list.csv, with what the vendor has to put right, and assets.csv, with what the owner has received."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._model.busy import IDLE
from .._model.finding import PROBLEMS
from .._model.report_types import FindingRecord, NodeRecord, Report
from . import digest, places, spreadsheet
from .wording import as_text, label

PUNCH_LIST, ASSETS = "punch_list.csv", "assets.csv"
_PUNCH_LIST_HEADER = ("node", "part", "serial", "place", "finding", "action")
_ASSETS_HEADER = (
    *("node", "node_status", "kind", "part", "model", "serial"),
    *("firmware", "pci_address", "slot", "switch_port", "checked_at"),
)


def files(document: Report) -> Iterator[tuple[str, str]]:
    yield PUNCH_LIST, spreadsheet.text(_PUNCH_LIST_HEADER, _punch_list(document))
    yield ASSETS, spreadsheet.text(_ASSETS_HEADER, _assets(document))


def _open(findings: Iterable[FindingRecord]) -> list[FindingRecord]:
    """With the waived ones, which are accepted but not repaired. A run of the playbook mends what is pending."""
    problems = (it for it in findings if it["status"] in PROBLEMS and it["check"] != IDLE.id)
    kept = (it for it in problems if (it["status"], it["remedy_kind"]) != ("warn", "rerun"))
    return sorted(kept, key=lambda it: (bool(it["waiver"]), PROBLEMS.index(it["status"])))


def _punch_list(document: Report) -> Iterator[list[str]]:
    for name, record in document["nodes"].items():
        for finding in _open(record["findings"]):
            yield [name, *_whereabouts(record, finding), *_what_and_how(finding)]
        if record["reason"]:
            serial = places.server_serial(record)
            yield [name, "server", serial, "", f"UNPROVEN: {as_text(record['reason'])}", "Run cluster_ready.yml on it."]
    for finding in _open(digest.fabric_findings(document)):
        yield ["", "fabric", "", as_text(finding["component"] or ""), *_what_and_how(finding)]


def _whereabouts(record: NodeRecord, finding: FindingRecord) -> tuple[str, str, str]:
    """The part, its serial number and its place. The serial number is never another part's, or the server's."""
    parts, server = places.of_finding(record, finding), places.server_serial(record)
    if not finding["component"]:
        return "server", server, ""
    positions = [it.position if it.name == finding["component"] else f"{it.name}: {it.position}" for it in parts]
    positions = positions or list(map(as_text, finding.get("switch_ports", ())))
    place = "; ".join(filter(None, (server and f"server {server}", *positions)))
    return as_text(finding["component"]), "; ".join(it.serial for it in parts if it.serial), place


def _what_and_how(finding: FindingRecord) -> tuple[str, str]:
    seen = f"{finding['status'].upper()} {finding['check']}: {digest.observed(finding)}"
    expected = "" if finding["status"] == "unknown" else f"; expected {as_text(finding['expected'])}"
    waived = f". Waived: {digest.waiver_text(finding['waiver'])}" if finding["waiver"] else ""
    return seen + expected + waived, as_text(finding["remedy"] or "")


def _assets(document: Report) -> Iterator[list[str]]:
    for name, record in document["nodes"].items():
        node, checked_at = [name, label(record["last_known"] or record["status"])], record["checked_at"] or ""
        if "parts" not in record:
            yield [*node, "server", "server", "not inspected", *[""] * 5, checked_at]
        for part in record.get("parts", ()):
            it, kind = places.of_part(record, part), "server" if part["kind"] == "system" else part["kind"]
            about = it.name, it.model, it.serial, it.firmware, it.pci_address, it.slot, it.switch_ports
            yield [*node, kind, *about, checked_at]
