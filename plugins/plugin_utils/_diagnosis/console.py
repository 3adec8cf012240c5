"""The diagnosis on one screen."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from .._base.lines import Lines, join_lines
from .model import Diagnosis
from .wording import coverage, headline, place, shortened_chain, who

_WIDTH = 118
_LABEL_WIDTH = 12
_MOST = 4


def summary(document: Diagnosis) -> Lines:
    causes, chain = document["causes"], document["wait_chain"]
    lines = [headline(document)]
    if causes:
        lines += _cause(causes[0])
    if len(chain) > 1:
        lines += _entry("Wait chain", " -> ".join(shortened_chain([step["name"] for step in chain], 6)))
    lines += _entries("Also", [f"{_brief(cause)} ({cause['confidence']} confidence)" for cause in causes[1:]])
    lines += _entries("Symptoms", [_brief(symptom) for symptom in document["symptoms"]])
    lines += _entries("Note", [f"{note['title']}. {note['remedy']}" for note in document["notes"]])
    lines += _entries("Next", document["collect_next"])
    return join_lines([*lines, *_entry("Logs", " ".join(coverage(document)))])


def _cause(cause: Diagnosis) -> Iterator[str]:
    yield from _entry("Confidence", f"{cause['confidence']} ({cause['id']})")
    yield from _entry("Why", f"{cause['observed']} {cause['meaning']}".strip())
    for number, quote in enumerate(cause["evidence"][:3]):
        # A path stays in one piece, so that it can be copied.
        yield f"  {'' if number else 'Evidence':<{_LABEL_WIDTH}}{place(quote)}"
        yield from _entry("", quote["text"], more_indent=2, max_lines=3)
    yield from _entry("Remedy", cause["remedy"])


def _brief(entry: Diagnosis) -> str:
    return ": ".join(filter(None, (entry["title"], who(entry))))


def _entries(label: str, texts: list[str]) -> Iterator[str]:
    more = [f"and {len(texts) - _MOST} more in the report"] if len(texts) > _MOST else []
    for number, text in enumerate([*texts[:_MOST], *more]):
        yield from _entry("" if number else label, text)


def _entry(label: str, text: str, more_indent: int = 0, max_lines: int | None = None) -> list[str]:
    width = _LABEL_WIDTH + more_indent
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=f"  {label:<{width}}",
        subsequent_indent=" " * (width + 2),
        break_on_hyphens=False,
        max_lines=max_lines,
        placeholder=" ...",
    )
