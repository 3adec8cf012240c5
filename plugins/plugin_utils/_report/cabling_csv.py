"""cabling.csv: a row for each cable. It is also a valid `readiness_cabling_plan`."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from collections.abc import Iterator

from ...module_utils._base.text import natural_key
from .._model.finding import PROBLEMS
from .._model.report_types import FindingRecord, NodeRecord, Report
from .._model.subnets import Subnet, SwitchPort
from .._store.records import subnet_in
from .names import cell

NAME = "cabling.csv"
_HEADER = ("from", "from_port", "to", "to_port", "link", "from_id", "to_id", "notes")


def files(document: Report) -> Iterator[tuple[str, str]]:
    records = document["nodes"]
    cables = (cable for record in records.values() if "cabling" in record for cable in record["cabling"]["cables"])
    in_use = {(cable["switch_id"], cable["port"]) for cable in cables if cable["basis"] == "seen"}
    rows = [row for name, record in records.items() for row in _of_node(name, record, in_use)]
    taken = {(row[6], row[3]) for row in rows}
    for subnet in map(subnet_in, document.get("subnets", ())):
        rows += sorted(_of_subnet(subnet, taken), key=lambda row: (natural_key(row[0]), int(row[1])))
    if rows:
        text = io.StringIO()
        csv.writer(text).writerows([_HEADER, *([cell(it) for it in row] for row in rows)])
        yield NAME, text.getvalue()


def _id(text: str) -> str:
    """A spreadsheet would take some GUIDs for numbers."""
    return f"0x{text}" if len(text) == 16 and text.isalnum() else text


def _is_open(finding: FindingRecord) -> bool:
    return finding["status"] in PROBLEMS


def _of_node(name: str, record: NodeRecord, in_use: set[tuple[str, str | None]]) -> Iterator[list[str]]:
    if "cabling" not in record:
        return
    guids = {part["name"]: (part["serial"] or "").replace(":", "") for part in record["parts"]}
    problems = [(it["check"], (it["component"] or "").split(",")) for it in record["findings"] if _is_open(it)]
    for cable in (it for it in record["cabling"]["cables"] if it["basis"] in ("seen", "earlier")):
        notes = [check for check, parts in problems if cable["name"] in parts or cable["rail"] in parts]
        notes += ["as last seen"] * (cable["basis"] == "earlier")
        ids = _id(guids.get(cable["rail"].partition(":")[0], "")), _id(cable["switch_id"])
        ends = name, cable["name"], cable["switch"], cable["port"] or ""
        if cable["basis"] == "seen" or (cable["switch_id"], cable["port"]) not in in_use:
            yield [*ends, cable["link"] or "", *ids, "; ".join(dict.fromkeys(notes))]


def _of_subnet(subnet: Subnet, taken: set[tuple[str, str]]) -> Iterator[list[str]]:
    notes: dict[SwitchPort, list[str]] = defaultdict(list)
    for it in (it for it in subnet.findings if it.finding.is_problem):
        for port in it.ports:
            notes[port].append(it.finding.check)
    for link in subnet.host_links:
        if (_id(link.switch), str(link.port)) not in taken:
            ends = _id(link.peer), str(link.peer_port), subnet.name(link.switch), str(link.port)
            yield [*ends, link.rate or "", _id(link.peer), _id(link.switch), "an adapter of no known node"]
    for some, remark in ((subnet.links, []), (subnet.missing, ["missing"])):
        for link in some:
            said = dict.fromkeys([*remark, *(check for end in link.ends for check in notes.get(end, ()))])
            ends = subnet.name(link.switch), str(link.port), subnet.name(link.peer), str(link.peer_port)
            yield [*ends, link.rate or "", _id(link.switch), _id(link.peer), "; ".join(said)]
