"""report.html: the page that is read and signed."""

from __future__ import annotations

from .._base.node_ranges import compress
from .._model.report_types import Report
from . import charts, digest, fabric_picture, figures, news_lines, soak_charts, tables
from .page import page_environment

_TEMPLATES = page_environment(ranges=compress, label=digest.label, counted=digest.counted)
_MAX_NAMED_TILES = 64
_LONGEST_RANGE = 120  # characters
_ROWS_SHOWN = {"cases": 6, "table": 24}  # the rest is folded away


def text(document: Report) -> str:
    problems = digest.problems(document)
    return _TEMPLATES.get_template("report.html.j2").render(
        title=digest.headline(document),
        report=document,
        symbols=tables.SYMBOLS,
        longest_range=_LONGEST_RANGE,
        rows_shown=_ROWS_SHOWN,
        verdict=digest.verdict(document),
        tally=digest.tally(document),
        figures=list(figures.lines(document)),
        caveats=digest.caveats(document),
        names_fit=len(document["nodes"]) <= _MAX_NAMED_TILES,
        fine_nodes={name for name, record in document["nodes"].items() if tables.is_fine(record)},
        news_title=news_lines.title(document),
        news=news_lines.entries(document),
        problems=[problem for problem in problems if not problem.waiver],
        waived=[problem for problem in problems if problem.waiver],
        parts=digest.slices(document),
        reasons=digest.reasons(document),
        differences=digest.changes(document, "since_baseline"),
        pending_changes=digest.changes(document, "pending_changes"),
        changes=digest.changes(document, "changes"),
        not_tested=digest.not_tested(document),
        attempts=digest.attempts(document),
        networks=digest.networks(document),
        hardware=digest.hardware(document),
        grid=tables.grid(document),
        check_counts=tables.check_counts(document),
        heat_maps=list(tables.heat_maps(document)),
        fabric=fabric_picture.draw(document),
        topologies=list(tables.layouts(document)),
        charts=list(charts.charts(document)),
        soaks=list(soak_charts.sections(document)),
    )
