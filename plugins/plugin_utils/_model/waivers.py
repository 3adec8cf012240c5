"""Findings that the site has accepted. A waiver covers what it was written for, and nothing worse or different."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from .._base import clock
from .._base.node_ranges import expand
from .._options.typed import WaiverEntry
from . import readings
from .finding import Accepted, Finding, Waiver

_NAMED_XIDS = re.compile(r"xids?\W{0,3}(\d+(?:(?:\W+|\W*(?:and|or)\W*)\d+)*)", re.IGNORECASE)
_NAMED_RATE = re.compile(r"(\d+) ?g(?:be?|bps|bit)?\b", re.IGNORECASE)
# A rail carries a little less than its rate, and the next slower link half of it.
_SHARE_OF_NAMED_RATE = 0.8


def waivers_for(node: str | None, declared: Iterable[WaiverEntry]) -> list[Waiver]:
    """Those that name the node, or all of them for None."""
    waivers = (
        Waiver(it.check, it.reason, tuple(it.nodes or ()), it.component, it.expires, it.observed) for it in declared
    )
    return [waiver for waiver in waivers if node is None or names_node(waiver, node)]


def names_node(waiver: Waiver, node: str) -> bool:
    names, globs = _names_and_globs(waiver.nodes)
    return not waiver.nodes or node.lower() in names or any(fnmatchcase(node.lower(), glob) for glob in globs)


@cache
def _names_and_globs(entries: tuple[str, ...]) -> tuple[frozenset[str], list[str]]:
    """A range can hold thousands of names, and every node asks."""
    names = frozenset(name.lower() for entry in entries for name in expand(entry))
    return names, [name for name in names if not set(name).isdisjoint("*?[")]


def is_expired(waiver: Waiver) -> bool:
    """A waiver holds through its last day, or until its moment."""
    if waiver.expires is None:
        return False
    end, now = clock.from_iso_8601(waiver.expires), clock.now()
    return end < now if end.tzinfo else end.date() < now.astimezone().date()


def is_about(waiver: Waiver, finding: Finding) -> bool:
    """Whether it names the finding's check and component. What was not measured cannot be accepted."""
    if finding.status not in ("warn", "fail") or waiver.check != finding.check:
        return False
    named = (waiver.component or "").lower()
    # A key of readiness_expect stands for all the parts that it was held against.
    return named in ("", (finding.component or "").lower()) or finding.source == f"readiness_expect.{named}"


def covers(waiver: Waiver, finding: Finding) -> bool:
    if not is_about(waiver, finding):
        return False
    if waiver.observed is not None:
        return _is_as_stated(waiver.observed, finding)
    if finding.is_pending or not waiver.accepted_anywhere:
        return _fits_reason(waiver.reason, finding)
    # What was accepted under a key of readiness_expect lists the values of all parts, and holds for each of them.
    by_key = (it for it in waiver.accepted_here if finding.source == f"readiness_expect.{it.component}")
    if any(finding.observed in it.observed.split(", ") for it in by_key):
        return True
    return any(
        it.status in ("fail", finding.status) and readings.is_no_worse(finding.observed, it.observed, finding.expected)
        for it in _known_to(waiver, finding)
    )


def _known_to(waiver: Waiver, finding: Finding) -> Iterable[Accepted]:
    """A node is held to its own accepted parts and readings. One that has none is held to the others' readings."""
    own = [it for it in waiver.accepted_here if it.component == finding.component]
    return own if waiver.accepted_here else waiver.accepted_anywhere


def _is_as_stated(stated: str, finding: Finding) -> bool:
    starts_so = re.match(rf"{re.escape(stated)}(?![\w.])", readings.gist(finding.observed), re.IGNORECASE)
    return bool(starts_so) or readings.is_no_worse(finding.observed, stated, finding.expected)


def _fits_reason(reason: str, finding: Finding) -> bool:
    """With no earlier report to tell what a waiver was written for, an Xid or a rate in its reason still does."""
    code = _NAMED_XIDS.search(str(finding.observed))
    named_codes = re.findall(r"\d+", " ".join(_NAMED_XIDS.findall(reason)))
    if code and named_codes:
        return code[1] in named_codes
    rates, expected = (
        [amount for amount, unit in readings.amounts(text) if unit == "Gb/s"]
        for text in (finding.observed, finding.expected)
    )
    named_rates = [int(rate) for rate in _NAMED_RATE.findall(reason) if expected and int(rate) < expected[0]]
    return not (rates and named_rates) or rates[0] >= _SHARE_OF_NAMED_RATE * min(named_rates)


def accepted(waiver: Waiver, finding: Finding) -> Accepted:
    return Accepted(waiver.check, waiver.reason, finding.component, finding.status, readings.gist(finding.observed))


def apply(waivers: Iterable[Waiver], finding: Finding) -> Finding:
    covering = (waiver for waiver in waivers if covers(waiver, finding) and not is_expired(waiver))
    finding.waiver = next(covering, None)
    return finding
