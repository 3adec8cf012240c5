"""The summary at the end of a run. It fits a screen, and says how much it left to the report."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from .._base.lines import join_lines, printable, shortened
from .._base.node_ranges import compress
from .._model.report_types import Report
from . import digest, figures, news_lines
from .caveats import caveats
from .digest import SharedLine, SharedProblem
from .wording import counted

WIDTH = 120
_HEIGHT = 50
_CASES_SHOWN = 3
_REMEDIES_SHOWN = 5
_GAPS_SHOWN = 6
_NEWS_SHOWN = 14
_RANGE_WIDTH = 60


def summary(document: Report, folder: Path | None) -> str:
    notes = (line for caveat in caveats(document) for line in _wrapped(caveat, "", 2))
    top = [
        *_wrapped(digest.fate_of_rechecked(document) or "", ""),
        digest.headline(document),
        *_news(document),
        *notes,
    ]
    selected = [name for name, record in document["nodes"].items() if record["status"] != "not_selected"]
    checked_now = document["baseline"]["rechecked"] if document["baseline"] else selected
    this_run: Report = {**document, "nodes": {name: document["nodes"][name] for name in checked_now}}
    current = _without_old_news(document)
    maker = "cluster_ready.yml" if document.get("watch") else "a run without --check"
    bottom = [
        *(line for figure in figures.lines(document) for line in _wrapped(figure, "", 2)),
        *_listing("Since the baseline:", digest.changes(this_run, "since_baseline")),
        *_listing(f"Pending changes, which {maker} makes:", digest.changes(this_run, "pending_changes")),
        *_listing("Changed:", digest.changes(this_run, "changes")),
        *_not_tested(current),
        *([f"Report: {folder / 'report.html'}"] if folder else []),
    ]
    problems = digest.problems(current)
    if any(record["pending_changes"] for record in this_run["nodes"].values()):
        problems = [it for it in problems if not (it.status == "warn" and it.remedy_kind == "rerun")]
    asked = set(checked_now)
    problems.sort(key=lambda it: (bool(it.waiver), bool(it.nodes) and asked.isdisjoint(it.nodes)))
    reasons = list(_listing("Without a result:", digest.reasons(current)))
    room = max(_HEIGHT // 2, _HEIGHT - len(top) - len(reasons) - len(bottom) - 2)
    middle = [*_fitted(problems, room), *reasons]
    return join_lines([*top, *([""] if middle else []), *middle, "", *bottom])


def _news(document: Report) -> list[str]:
    title, entries = news_lines.title(document), news_lines.entries(document)
    if not entries:
        return [f"{title}."] if title else []
    lines = list(_listing(f"{title}:", entries))
    left_out = len(lines) - 1 - _NEWS_SHOWN
    return [*lines[: 1 + _NEWS_SHOWN], *[f"  ... and {left_out} more in the report"] * (left_out > 0), ""]


def _without_old_news(document: Report) -> Report:
    """The report, in which the nodes that are not selected have only what this run saw on them."""
    records = dict(document["nodes"])
    for name, record in records.items():
        if record["status"] == "not_selected":
            news = [it for it in record["findings"] if it.get("seen_at") == document["run"]["started_at"]]
            records[name] = {**record, "findings": news, "reason": None, "last_known": None, "not_tested": {}}
    return {**document, "nodes": records}


def _fitted(problems: list[SharedProblem], room: int) -> list[str]:
    """As many problems in full as leave a line for each of the others."""
    lines: list[str] = []
    for position, problem in enumerate(problems):
        after = problems[position + 1 :]
        if len(lines) == room - 1 and after:
            return [*lines, f"... and {counted(len(after) + 1, 'more problem')} in the report"]
        full = list(_in_full(problem))
        reserved = sum(other.status != "warn" and not other.waiver for other in after) + bool(after)
        fits = len(lines) + len(full) + reserved <= room
        lines += full if fits and not problem.waiver else [_in_brief(problem)]
    return lines


def _heading(problem: SharedProblem) -> str:
    return f"{'WAIVED' if problem.waiver else problem.status.upper()} {problem.check}"


def _in_brief(problem: SharedProblem) -> str:
    case = problem.cases[0]
    where = (
        node_ranges(problem.nodes)
        or _cut(", ".join(it.components for it in problem.cases), _RANGE_WIDTH)
        or "the fabric"
    )
    more = f" (and {len(problem.cases) - 1} more)" if problem.cases[1:] and not problem.waiver else ""
    return _cut(f"{_heading(problem)} on {where}: {problem.waiver or _seen(problem, case)}", WIDTH - len(more)) + more


def _in_full(problem: SharedProblem) -> Iterator[str]:
    yield _cut(f"{_heading(problem)} {problem.extent}")
    groups = list(problem.by_remedy.items())
    for remedy, cases in groups[:_REMEDIES_SHOWN]:
        yield from _cases(problem, cases, max(1, _CASES_SHOWN // len(groups)))
        yield from _wrapped(remedy)
    if others := [case for _remedy, cases in groups[_REMEDIES_SHOWN:] for case in cases]:
        yield _cut(f"  and more, with other remedies in the report, on {_whereabouts(others)}")


def _cases(problem: SharedProblem, cases: list[digest.Case], room: int) -> Iterator[str]:
    for case in cases[:room]:
        where = (
            f"{node_ranges(case.nodes)} {replace(case, components=_cut(case.components, _RANGE_WIDTH)).parts}".strip()
        )
        yield from _wrapped(f"{where}: {_seen(problem, case)}" if where else _seen(problem, case))
    if cases[room:]:
        yield _cut(f"  and more on {_whereabouts(cases[room:])}")


def _whereabouts(cases: list[digest.Case]) -> str:
    return node_ranges(node for case in cases for node in case.nodes) or ", ".join(it.components for it in cases)


def _seen(problem: SharedProblem, case: digest.Case) -> str:
    if problem.status == "unknown":
        return case.observed
    return f"{_cut(case.observed, 200)}; expected {case.expected}"


def _listing(title: str, entries: list[SharedLine]) -> Iterator[str]:
    """A line for each subject."""
    if entries:
        yield title
    for subject, group in groupby(entries, key=lambda entry: entry.subject):
        first, *others = group
        nodes = node_ranges(node for entry in (first, *others) for node in entry.nodes) or "the fabric"
        more = f" (and {len(others)} more)" if others else ""
        yield _cut(f"  {subject} on {nodes}: {first.detail}", WIDTH - len(more)) + more


def _not_tested(document: Report) -> Iterator[str]:
    """Each subject whole, and those that the same nodes missed together."""
    nodes_of: dict[str, list[str]] = {}
    for entry in digest.not_tested(document):
        nodes_of.setdefault(entry.subject, []).extend(entry.nodes)
    subjects: dict[str, list[str]] = {}
    for subject, nodes in nodes_of.items():
        subjects.setdefault(node_ranges(nodes) or "the fabric", []).append(subject)
    lines = [line for nodes, it in subjects.items() for line in _wrapped(f"{nodes}: {'; '.join(it)}", lines=2)]
    if lines:
        yield "Not tested:"
    yield from lines if len(lines) <= _GAPS_SHOWN else [*lines[: _GAPS_SHOWN - 1], "  ... and more in the report"]


def node_ranges(nodes: Iterable[str]) -> str:
    names = set(nodes)
    ranges = compress(names)
    return ranges if len(ranges) <= _RANGE_WIDTH else f"{_cut(ranges, _RANGE_WIDTH - 14)} ({len(names)} nodes)"


def _wrapped(text: str, indent: str = "  ", lines: int = 3) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        max_lines=lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )


def _cut(text: str, width: int = WIDTH) -> str:
    return shortened(text, width)
