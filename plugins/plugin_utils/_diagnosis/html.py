"""The diagnosis as a page, with the timeline and the wait chain."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence

from .._report.page import Markup, join, page, table, tag
from .model import Diagnosis
from .wording import coverage, headline, place, shortened_chain, who

_TONES = {"high": "bad", "medium": "warn", "low": "faint"}
_HEADLINE_TONES = {"root_found": "bad", "cause_found": "bad", "no_known_failure": None}
_MOST_SKIPPED = 200
_STYLE = """
.chain { display: flex; flex-wrap: wrap; gap: .5rem; align-items: center; margin: .8rem 0; }
.step { border: 1px solid currentColor; padding: .3rem .7rem; }
.step.bad { border-width: 2px; font-weight: 600; }
.track { position: relative; height: 1.4rem; width: 18rem; margin-right: .7rem; border-left: 1px solid var(--rule); }
.bar { position: absolute; top: .35rem; height: .7rem; padding-right: .7rem; border-radius: .35rem;
  background: currentColor; }
time { white-space: nowrap; font-variant-numeric: tabular-nums; }
.card > .faint { color: var(--faint); }
"""


def render(document: Diagnosis) -> str:
    title, logs = headline(document), document["logs"]
    skipped = [(entry["node"], entry["path"], entry["reason"]) for entry in logs["skipped"][:_MOST_SKIPPED]]
    offsets = [(node, f"{offset:+,} s") for node, offset in logs["clock_offsets_s"].items()]
    steps = [tag("li", _prose(step)) for step in document["collect_next"]]
    return page(
        title,
        tag("h1", title, class_=_HEADLINE_TONES.get(document["status"], "warn")),
        tag("p", " ".join(coverage(document)), class_="faint"),
        _section("Causes", *map(_cause, document["causes"])),
        _section("Collect next", tag("ul", *steps) if steps else None),
        _section("Wait chain", *_chain(document)),
        _section("Timeline", _timeline(document["timeline"])),
        _section("Symptoms", *map(_folded, document["symptoms"])),
        _section("Notes", *map(_folded, document["notes"])),
        _section("Nodes without logs", _table(("Node", "Why"), list(logs["nodes_without_logs"].items()))),
        _section("Skipped files", _table(("Node", "Path", "Why"), skipped)),
        _section("Clocks", _table(("Node", "Ahead of the others by"), offsets)),
        style=_STYLE,
    )


def _section(heading: str, *parts: Markup | None) -> Markup | None:
    return tag("section", tag("h2", heading), *parts) if any(parts) else None


def _table(headings: tuple[str, ...], rows: Sequence[Sequence[object]]) -> Markup | None:
    return table(headings, rows) if rows else None


def _prose(text: str) -> Markup:
    return join(tag("code", part) if number % 2 else part for number, part in enumerate(re.split("`([^`]*)`", text)))


def _cause(cause: Diagnosis) -> Markup:
    return tag(
        "article",
        tag("h3", cause["title"]),
        tag("p", f"{cause['confidence'].capitalize()} confidence; {cause['id']}", class_="faint"),
        *_explanation(cause),
        class_=f"card {_TONES[cause['confidence']]}",
    )


def _folded(entry: Diagnosis) -> Markup:
    return tag("details", tag("summary", tag("strong", entry["title"]), " ", who(entry)), *_explanation(entry))


def _explanation(cause: Diagnosis) -> list[Markup]:
    return [
        tag("p", _prose(f"{cause['observed']} {cause['meaning']}".strip())),
        tag("p", tag("strong", "Remedy: "), _prose(cause["remedy"])),
        *map(_quote, cause["evidence"]),
        tag("p", f"Source: {cause['source']}", class_="faint"),
    ]


def _quote(quote: Diagnosis) -> Markup:
    return tag("div", tag("code", place(quote), class_="faint"), tag("pre", quote["text"]))


def _chain(document: Diagnosis) -> list[Markup]:
    root, chain = document["root"], document["wait_chain"]
    names = [step["name"] for step in chain]
    if chain and chain[-1]["waits_for"]:
        names.append(chain[-1]["waits_for"])
    # NCCL and Gloo name no peer, so there the chain has one link.
    if not chain and root and document["symptoms"] and who(document["symptoms"][0]):
        names = [who(document["symptoms"][0]), root["name"]]
    parts: list[Markup] = []
    for name in shortened_chain(names, 16):
        parts += [tag("span", "waited for \u2192", class_="faint")] if parts else []
        parts.append(tag("span", name, class_="step bad" if root and name == root["name"] else "step"))
    quotes = [_quote(quote) for step in chain for quote in step["evidence"]]
    proof = [tag("details", tag("summary", "The lines that say so"), *quotes)] if quotes else []
    return [tag("div", *parts, class_="chain"), *proof] if parts else []


def _timeline(entries: list[Diagnosis]) -> Markup | None:
    moments = [_moment(entry[end]) for entry in entries for end in ("first", "last") if entry[end]]
    rows: list[tuple[object, ...]] = []
    for entry in entries:
        tone = "bad" if entry["is_root"] else "info"
        when, bar = tag("span", "no stamp", class_="faint"), None
        if entry["first"]:
            first, last = _moment(entry["first"]), _moment(entry["last"])
            span = max(max(moments) - min(moments), datetime.timedelta(seconds=1))
            extent = f"left: {(first - min(moments)) / span:.1%}; width: {(last - first) / span:.1%}"
            bar = tag("div", tag("div", class_=f"bar {tone}", style=extent), class_="track")
            lasted = (last - first).total_seconds()
            when = tag("time", f"{first:%Y-%m-%d %H:%M:%S}", f" +{lasted:,.0f} s" if lasted >= 1 else None)
        rows.append((when, bar, tag("span", entry["title"], class_=tone if entry["is_root"] else None), who(entry)))
    return _table(("UTC, clocks corrected", "", "Event", "Who"), rows)


def _moment(text: str) -> datetime.datetime:
    return datetime.datetime.fromisoformat(text)
