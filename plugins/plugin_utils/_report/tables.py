"""The tables of report.html: nodes by checks, nodes by rails, and accelerators by rails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from ...module_utils._probes.pci import NEAR
from .._model.evidence.rule import GOOD
from .._model.report_types import NodeRecord, RailResultRecord, Report
from . import digest
from .digest import SharedLine
from .document import STATUSES
from .wording import counted, label

# Every state has a sign, so that the page reads without colour.
SYMBOLS = {
    **dict.fromkeys(("pass", "ready"), "\u2713"),
    **dict.fromkeys(("fail", "not_ready"), "\u2717"),
    **dict.fromkeys(("unknown", "unproven"), "?"),
    **dict.fromkeys(("not_applicable", "not_selected"), "\u2013"),
    "audited": "\u25cb",
    "warn": "!",
    "waived": "W",
    "busy": "B",
    "unreachable": "U",
}
_WORST_FIRST = ("fail", "unknown", "warn", "waived", "pass", "not_applicable")
_FINE = ("pass", "not_applicable")
_SHADE_BELOW = (0.98, 0.95, 0.9)  # of the pool's median


class Cell(NamedTuple):
    text: str
    tone: str = ""
    hint: str = ""


@dataclass
class TableRow:
    nodes: list[str]
    cells: list[Cell]
    is_fine: bool
    topic: str = ""  # more words by which the filter finds it


@dataclass
class Table:
    columns: list[Cell]
    rows: list[TableRow]
    caption: str = ""


@dataclass
class Layout:
    nodes: list[str]
    rails: list[str]
    rows: dict[str, list[Cell]]


def outcomes(record: NodeRecord) -> dict[str, str]:
    """The worst outcome of each check on a node."""
    worst: dict[str, str] = {}
    for finding in record["findings"]:
        outcome = "waived" if finding["waiver"] else finding["status"]
        worst[finding["check"]] = min(outcome, worst.get(finding["check"], outcome), key=_WORST_FIRST.index)
    return worst


def is_fine(record: NodeRecord) -> bool:
    return record["status"] in (*GOOD, "not_selected") and all(it["status"] in _FINE for it in record["findings"])


def check_lines(document: Report) -> list[SharedLine]:
    """Each check with its outcomes, and the nodes on which it has a problem."""
    nodes = digest.nodes_by(document, lambda record: outcomes(record).items())
    of_fabric = {(it["check"], "waived" if it["waiver"] else it["status"]) for it in digest.fabric_findings(document)}

    def line(check: str) -> SharedLine:
        counts = [f"{len(nodes[check, it])} {label(it)}" for it in _WORST_FIRST if (check, it) in nodes]
        counts += [f"{label(it)} in the fabric" for it in _WORST_FIRST if (check, it) in of_fabric]
        troubled = [name for it in _WORST_FIRST if it not in _FINE for name in nodes.get((check, it), ())]
        return SharedLine(check, ", ".join(counts), troubled)

    return list(map(line, document["checks"]))


def grid(document: Report) -> Table:
    """Nodes by checks. Nodes with the same outcomes share a row, so a healthy cluster of any size has one."""
    groups = digest.nodes_by(document, lambda it: [(it["status"], it["checked_at"], frozenset(outcomes(it).items()))])
    troubled = sorted({check for *_, seen in groups for check, outcome in seen if outcome not in _FINE})
    passed = {check for *_, seen in groups for check, outcome in seen if outcome == "pass"}
    areas = sorted({_area(check) for check in passed.difference(troubled)})
    has_dates = document["baseline"] or document["merge"] or any(it["last_known"] for it in document["nodes"].values())
    rows = []
    for (status, checked_at, seen), nodes in sorted(groups.items(), key=lambda group: _rank(group[0][0], group[0][2])):
        outcome_of = dict(seen)
        passes = Counter(_area(check) for check, outcome in seen if outcome == "pass" and check not in troubled)
        cells = [
            Cell(label(status), status),
            *(_outcome_cell(check, outcome_of.get(check)) for check in troubled),
            *(
                Cell(f"{SYMBOLS['pass']}{passes[area]}", "pass") if passes[area] else Cell("", "absent")
                for area in areas
            ),
            *([Cell(checked_at or "", "note")] if has_dates else []),
        ]
        topic = " ".join(check for check in troubled if outcome_of.get(check, "pass") not in _FINE)
        rows.append(TableRow(nodes, cells, is_fine(document["nodes"][nodes[0]]), topic))
    columns = [
        Cell("status"),
        *(Cell(check, "upright own", document["checks"][check]) for check in troubled),
        *(Cell(area, "upright") for area in areas),
        *[Cell("checked")] * bool(has_dates),
    ]
    return Table(columns, rows)


def _area(check: str) -> str:
    """That the benchmarks' tools are there must not pass for a benchmark."""
    return "tools" if check == "benchmark.tools" else check.partition(".")[0]


def _rank(status: str, seen: frozenset[tuple[str, str]]) -> tuple[bool, bool, int, int]:
    problems = sum(outcome not in _FINE for _check, outcome in seen)
    return status == "not_selected", status in GOOD, STATUSES.index(status), -problems


def _outcome_cell(check: str, outcome: str | None) -> Cell:
    return Cell(SYMBOLS[outcome], outcome, check) if outcome else Cell("", "absent")


def heat_maps(document: Report) -> Iterator[Table]:
    for pool, content in document["pools"].items():
        records = {name: document["nodes"][name] for name in content["nodes"]}
        measured = {name: record for name, record in records.items() if record["measurements"]["rails"]}
        results = [result for record in measured.values() for result in record["measurements"]["rails"].values()]
        figures = [result["gbits_s"] for result in results if result["gbits_s"]]
        if not figures:
            continue
        usual, names = median(figures), Counter(map(_rail_names, measured.values()))
        columns = max(names, key=lambda it: (len(it), names[it]))
        rows = {name: _results_under(columns, record) for name, record in measured.items()}
        slowest_first = sorted(rows, key=lambda name: _slowness([result for _rail, result in rows[name]], usual))
        marks = sorted({result["pass_mark_gbits_s"] for result in results if result["pass_mark_gbits_s"]})
        mark = " to ".join(dict.fromkeys(f"{it:.0f}" for it in marks[:1] + marks[-1:])) or "none"
        caption = (
            f"Pool {pool}: {len(measured)} of {counted(len(records), 'node')} measured, slowest first. "
            f"Median {usual:.0f}, pass mark {mark}. "
            f"Darker is further below the median; {SYMBOLS['fail']} is below the pass mark."
        )
        yield Table(
            [Cell(name) for name in columns],
            [
                TableRow([name], [_heat_cell(*it, usual) for it in rows[name]], is_fine(records[name]))
                for name in slowest_first
            ],
            caption,
        )


def _rail_names(record: NodeRecord) -> tuple[str, ...]:
    return tuple(rail["name"] for rail in record["networks"]["rails"])


def _results_under(columns: tuple[str, ...], record: NodeRecord) -> list[tuple[str, RailResultRecord | None]]:
    """A node's results in these columns: by position, which survives a renamed adapter, or by name if it lost one."""
    own = _rail_names(record)
    return [
        (name, record["measurements"]["rails"].get(name)) for name in (own if len(own) == len(columns) else columns)
    ]


def _shade(gbits_s: float, usual: float) -> int:
    return sum(gbits_s < share * usual for share in _SHADE_BELOW)


def _slowness(results: list[RailResultRecord | None], usual: float) -> float:
    """The key to sort rows by. It is the same for all rows without a shade, which so stay as in the inventory."""
    slowest = min((result and result["gbits_s"]) or 0.0 for result in results)
    return min(slowest, _SHADE_BELOW[0] * usual)


def _heat_cell(rail: str, result: RailResultRecord | None, usual: float) -> Cell:
    if result is None or result["gbits_s"] is None:
        return Cell("no result", "unknown", rail)
    figure, hint = result["gbits_s"], f"{rail} with {result['partner']}"
    if figure < (result["pass_mark_gbits_s"] or 0):
        return Cell(f"{SYMBOLS['fail']} {figure:.0f}", "fail", hint)
    return Cell(f"{figure:.0f}", f"shade{_shade(figure, usual)}", hint)


def layouts(document: Report) -> Iterator[Layout]:
    groups = digest.nodes_by(
        document, lambda it: [it["topology"]] if "topology" in it and it["topology"] is not None else []
    )
    for position, nodes in sorted(groups.items(), key=lambda group: -len(group[1])):
        topology = document["topologies"][position]
        rows = {
            name: [Cell(it or "\u2013", "near" if it in (*NEAR, "own") else "far") for it in distances]
            for name, distances in topology["distances"].items()
        }
        yield Layout(nodes, topology["rails"], rows)
