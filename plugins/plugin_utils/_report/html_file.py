"""report.html: the page that is read and signed."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import quote

from .._base.node_ranges import compress
from .._model.report_types import FindingRecord, NodeRecord, Report
from . import (
    certificate,
    charts,
    digest,
    fabric_picture,
    figures,
    news_lines,
    node_views,
    parts_csv,
    places,
    soak_charts,
    tables,
)
from .caveats import caveats
from .page import page_environment
from .wording import as_text, counted, label

_TEMPLATES = page_environment(
    ranges=compress, label=label, counted=counted, node_url=lambda name: f"#node={quote(as_text(name), safe='')}"
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_MAX_NAMED_TILES = 64
_LONGEST_RANGE = 120  # characters
_ROWS_SHOWN = {"cases": 6, "table": 24, "places": 12}  # the rest is folded away


def text(document: Report, archives: Mapping[str, str]) -> str:
    """`archives` has the URL of each failed node's evidence."""
    problems = digest.problems(document)
    return _TEMPLATES.get_template("report.html.j2").render(
        title=": ".join(filter(None, (as_text(document.get("cluster_name") or ""), digest.headline(document)))),
        report=document,
        symbols=tables.SYMBOLS,
        longest_range=_LONGEST_RANGE,
        rows_shown=_ROWS_SHOWN,
        verdict=digest.verdict(document),
        tally=digest.tally(document),
        fate=digest.fate_of_rechecked(document),
        certificate=certificate.of(document, problems),
        order=certificate.order_lines(document),
        node_data=node_views.data(document, archives),
        archives=archives,
        whereabouts=lambda name, findings: _whereabouts(document["nodes"][name], findings),
        files=(parts_csv.PUNCH_LIST, parts_csv.ASSETS),
        figures=list(figures.lines(document)),
        caveats=caveats(document),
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
        check_lines=tables.check_lines(document),
        heat_maps=list(tables.heat_maps(document)),
        fabric=fabric_picture.draw(document),
        topologies=list(tables.layouts(document)),
        charts=list(charts.charts(document)),
        soaks=list(soak_charts.sections(document)),
    )


def _whereabouts(record: NodeRecord, findings: list[FindingRecord]) -> list[str]:
    serial = places.server_serial(record)
    parts = dict.fromkeys(str(place) for it in findings for place in places.of_finding(record, it))
    return [*([f"server {serial}"] if serial else []), *parts]
