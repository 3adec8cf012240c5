"""A watch's news for people: each thing once, with its nodes, and the gravest first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .._model.report_types import NewsKind, NewsRecord, Report
from .digest import SharedLine, components, nodes_by
from .wording import as_text

_LABELS: dict[NewsKind, str] = {
    "failure": "FAILS",
    "recovery": "RECOVERED",
    "part": "PART",
    "setting": "CHANGED",
    "warning": "WARNS",
    "counter": "GREW",
}


def title(document: Report) -> str | None:
    """None unless the run was a watch."""
    watch = document.get("watch")
    if not watch:
        return None
    has_news = bool(watch["news"]) or any(record.get("news") for record in document["nodes"].values())
    if watch["since"] is None and not has_news:
        return "There is no earlier run to compare with"
    since = f" of {as_text(watch['since'])}" if watch["since"] else ""
    return f"{'New' if has_news else 'Nothing is new'} since the last run{since}"


def entries(document: Report) -> list[SharedLine]:
    watch = document.get("watch")
    if not watch:
        return []
    groups = nodes_by(document, lambda record: _said(record.get("news", ())))
    groups.update({it: [] for it in _said(watch["news"]) if it not in groups})
    order = sorted(groups, key=lambda it: (list(_LABELS).index(it[0]), it[1], -len(groups[it])))
    return [SharedLine(f"{_LABELS[it[0]]} {it[1]}", it[2], groups[it]) for it in order]


def _said(news: Iterable[NewsRecord]) -> Iterator[tuple[NewsKind, str, str]]:
    alike = defaultdict(list)
    for it in news:
        before, after = as_text(it["before"]), as_text(it["after"])
        details = {"failure": after, "warning": after, "recovery": f"it was: {before}"}
        alike[it["kind"], it["subject"], details.get(it["kind"], f"{before} \u2192 {after}")].append(it["component"])
    for (kind, subject, detail), names in alike.items():
        yield kind, as_text(subject), f"{components(names)}: {detail}" if any(names) else detail
