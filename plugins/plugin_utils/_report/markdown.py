"""summary.md: the result, to paste into a ticket."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from .._base.node_ranges import compress
from .._model.report_types import Report
from . import digest, figures, news_lines
from .caveats import caveats
from .digest import SharedLine, SharedProblem
from .wording import as_text

_ROWS_SHOWN = 10
# Brackets and the underscores inside a word mean nothing alone, and are left so that the text reads unrendered.
_MARKUP = re.compile(r"[\\`*|~${}]|(?<=\])[(\[]|(?<![^\W_])_|_(?![^\W_])|(?<!\w)@")


def text(document: Report) -> str:
    run = document["run"]
    blocks = [
        f"# {digest.headline(document)}",
        *map(_escaped, filter(None, [digest.fate_of_rechecked(document)])),
        f"Run {run['id']}, finished {run['finished_at']}.",
        *_news(document),
        *map(_escaped, (*figures.lines(document), *caveats(document))),
        *(block for problem in digest.problems(document) for block in _problem(problem)),
        *_section("Without a result", digest.reasons(document)),
        *_section("Parts that were merged", digest.slices(document)),
        *_section("Since the baseline", digest.changes(document, "since_baseline")),
        *_section("Pending changes", digest.changes(document, "pending_changes")),
        *_section("Changes made", digest.changes(document, "changes")),
        *_section("Not tested", digest.not_tested(document)),
    ]
    return "\n\n".join(blocks) + "\n"


def _news(document: Report) -> list[str]:
    title = news_lines.title(document)
    if title is None:
        return []
    return list(_section(_escaped(title), news_lines.entries(document))) or [f"{_escaped(title)}."]


def _problem(problem: SharedProblem) -> Iterator[str]:
    status = "WAIVED" if problem.waiver else problem.status.upper()
    yield f"## {status} {_escaped(problem.check)} {problem.extent}"
    groups = list(({f"Reason: {problem.waiver}": problem.cases} if problem.waiver else problem.by_remedy).items())
    for words, cases in groups[:_ROWS_SHOWN]:
        yield from _table(("Where", "Seen", "Expected"), [(it.where, it.observed, it.expected) for it in cases])
        yield _escaped(words)
    if groups[_ROWS_SHOWN:]:
        yield "More are in report.html."


def _section(title: str, entries: list[SharedLine]) -> Iterator[str]:
    if entries:
        yield f"## {title}"
        yield from _table(("Nodes", "What", "Detail"), [(compress(it.nodes), it.subject, it.detail) for it in entries])


def _table(headings: tuple[str, ...], rows: list[tuple[str, str, str]]) -> Iterator[str]:
    lines = [headings, ["---"] * len(headings), *(map(_escaped, row) for row in rows[:_ROWS_SHOWN])]
    yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if len(rows) > _ROWS_SHOWN:
        yield f"{len(rows) - _ROWS_SHOWN} more are in report.html."


def _escaped(value: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(as_text(value), quote=False))
