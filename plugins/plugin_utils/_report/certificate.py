"""The acceptance certificate. It must fit two printed pages, so each list has a limit and says what it left out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .._base.lines import shortened
from .._base.node_ranges import compress
from .._model.report_types import OrderRecord, Report
from . import coverage, digest, figures, order
from .caveats import caveats
from .digest import SharedProblem
from .wording import as_text, counted, label

_LINE = 220  # characters, which take two lines
_ORDER_LINES = 10


@dataclass
class Excerpt:
    lines: list[str]
    more: int


@dataclass
class OrderLine:
    item: str
    ordered: str
    delivered: str
    is_amiss: bool


@dataclass
class Certificate:
    name: str | None
    statement: str
    caveats: Excerpt
    order: list[OrderLine]
    more_order: int
    tested: list[coverage.TestedLine]
    figures: Excerpt
    exceptions: Excerpt
    waivers: Excerpt
    not_tested: Excerpt


def of(document: Report, problems: list[SharedProblem]) -> Certificate:
    reasons = (f"{label(it.subject).upper()} {_nodes(it.nodes)}: {it.detail}" for it in digest.reasons(document))
    grave = (_exception(it) for it in problems if not it.waiver and it.status != "warn")
    warnings = (_exception(it) for it in problems if not it.waiver and it.status == "warn")
    waivers = (f"{it.check} {_where(it)}: {it.waiver}" for it in problems if it.waiver)
    nodes, *lines = order_lines(document)
    lines.sort(key=lambda it: not it.is_amiss)
    name = document.get("cluster_name")
    return Certificate(
        name=shortened(as_text(name), 80) if name else None,
        statement=_statement(document, problems),
        caveats=_excerpt(caveats(document), 6),
        order=[_brief(it) for it in (nodes, *lines[:_ORDER_LINES])],
        more_order=len(lines[_ORDER_LINES:]),
        tested=coverage.lines(document),
        figures=_excerpt(figures.lines(document), 6),
        exceptions=_excerpt([*grave, *reasons, *warnings], 9),
        waivers=_excerpt(waivers, 5),
        not_tested=_excerpt(_gaps(document), 5),
    )


def _statement(document: Report, problems: list[SharedProblem]) -> str:
    if document["verdict"] == "not_ready":
        return "The cluster is not ready for training."
    if document["verdict"] == "audited":
        return "Benchmarks are missing, so this does not show that the cluster is ready for training."
    has_warnings = any(it.status == "warn" and not it.waiver for it in problems)
    passed = "passed every test that it needs" + ", except as waived below" * any(it.waiver for it in problems)
    passed += ", with the warnings listed below" * has_warnings
    differs = any(row["failing"] and row["ordered"] for row in document.get("order", ()))
    order_note = " Not all nodes are as ordered." * differs
    if not document["partial"]:
        return f"Each node has {passed}.{order_note}"
    return f"Each node that counts here has {passed}. No single run has tested the whole cluster.{order_note}"


def order_lines(document: Report) -> list[OrderLine]:
    ordered, listed = document["node_count"], len(document["nodes"])
    inspected = sum("facts" in it and it["status"] != "not_selected" for it in document["nodes"].values())
    delivered = f"{inspected} inspected, of {listed} in the inventory"
    nodes = OrderLine("Nodes", str(ordered or "not stated"), delivered, inspected < max(listed, ordered or 0))
    return [nodes, *(_order_line(row, len(document["pools"]) > 1) for row in document.get("order", ()))]


def _order_line(row: OrderRecord, names_pool: bool) -> OrderLine:
    delivered = "; ".join(f"{value} on {counted(count, 'node')}" for value, count in row["delivered"].items())
    failing = (
        f"Its check does not pass on {counted(row['failing'], 'node')}. Inspection found " if row["failing"] else ""
    )
    item = order.ITEMS[row["item"]].title + f" ({as_text(row['pool'])})" * names_pool
    return OrderLine(item, row["ordered"] or "not stated", failing + delivered, bool(failing))


def _brief(line: OrderLine) -> OrderLine:
    return OrderLine(
        shortened(line.item, 70), shortened(line.ordered, 50), shortened(line.delivered, 110), line.is_amiss
    )


def _gaps(document: Report) -> list[str]:
    alike: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for it in digest.not_tested(document):
        alike.setdefault((tuple(it.nodes), it.detail), []).append(it.subject)
    return [f"{_nodes(nodes) or 'The fabric'}: {'; '.join(what)} ({why})" for (nodes, why), what in alike.items()]


def _excerpt(lines: Iterable[str], most: int) -> Excerpt:
    every = list(lines)
    return Excerpt([shortened(line, _LINE) for line in every[:most]], len(every[most:]))


def _nodes(names: Sequence[str]) -> str:
    ranges = compress(names)
    return ranges if len(ranges) <= 40 else counted(len(names), "node")


def _where(problem: SharedProblem) -> str:
    return f"on {_nodes(problem.nodes)}" if problem.nodes else "in the fabric"


def _exception(problem: SharedProblem) -> str:
    case = problem.cases[0]
    example = f"for example, {_nodes(case.nodes)} " if problem.cases[1:] else ""
    part = f"{case.components}: " if case.components else ""
    return f"{problem.status.upper()} {problem.check} {_where(problem)}: {example}{part}{case.observed}"
