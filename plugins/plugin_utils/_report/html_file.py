"""report.html: the page that is read and signed."""

from __future__ import annotations

from pathlib import Path

import jinja2

from .._base.node_ranges import compress
from .._model.report_types import Report
from . import charts, digest, tables
from .page import Markup, page

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_NAMED_TILES = 64
_LONGEST_RANGE = 120  # characters
_ROWS_SHOWN = {"cases": 6, "table": 24}  # the rest is folded away


def text(document: Report) -> str:
    style, script = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.css", "filter.js"))
    return page(digest.headline(document), Markup(_body(document)), style=style, script=script)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(ranges=compress, label=digest.label, counted=digest.counted)
    return environment.get_template("report.html.j2")


def _body(document: Report) -> str:
    problems = digest.problems(document)
    return _template().render(
        report=document,
        symbols=tables.SYMBOLS,
        longest_range=_LONGEST_RANGE,
        rows_shown=_ROWS_SHOWN,
        verdict=digest.verdict(document),
        tally=digest.tally(document),
        figures=list(digest.figures(document)),
        caveats=digest.caveats(document),
        names_fit=len(document["nodes"]) <= _MAX_NAMED_TILES,
        fine_nodes={name for name, record in document["nodes"].items() if tables.is_fine(record)},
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
        topologies=list(tables.layouts(document)),
        charts=list(charts.charts(document)),
    )
