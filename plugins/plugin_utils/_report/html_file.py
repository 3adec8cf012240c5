"""report.html: the page that is read and signed."""

from __future__ import annotations

from . import charts, digest, page, tables
from .document import Document

_MAX_NAMED_TILES = 64
_ROWS_SHOWN = {"cases": 6, "table": 24}  # the rest is folded away


def text(document: Document) -> str:
    problems = digest.problems(document)
    return page.render(
        "report.html.j2",
        report=document,
        symbols=tables.SYMBOLS,
        rows_shown=_ROWS_SHOWN,
        verdict=digest.verdict(document),
        tally=digest.tally(document),
        figures=list(digest.figures(document)),
        caveats=digest.caveats(document),
        names_fit=len(document["nodes"]) <= _MAX_NAMED_TILES,
        fine_nodes={name for name, record in document["nodes"].items() if tables.is_fine(record)},
        problems=[problem for problem in problems if not problem.waiver],
        waived=[problem for problem in problems if problem.waiver],
        reasons=digest.reasons(document),
        differences=digest.changes(document, "since_baseline"),
        pending_changes=digest.changes(document, "pending_changes"),
        changes=digest.changes(document, "changes"),
        not_tested=digest.not_tested(document),
        networks=digest.networks(document),
        hardware=digest.hardware(document),
        grid=tables.grid(document),
        check_counts=tables.check_counts(document),
        heat_maps=list(tables.heat_maps(document)),
        topologies=list(tables.layouts(document)),
        charts=list(charts.charts(document)),
    )
