"""Findings that the site has accepted."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from ._finding import CATALOGUE, Finding, Waiver
from ._node_ranges import expand


def waivers_for(node: str | None, declared: Iterable[Mapping[str, Any]]) -> list[Waiver]:
    """Those that name the node, or all of them for None."""
    waivers = (
        Waiver(entry["check"], entry["reason"], tuple(entry["nodes"] or ()), entry["component"], entry["expires"])
        for entry in declared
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
    """A waiver holds through its last day."""
    return waiver.expires is not None and waiver.expires < datetime.date.today().isoformat()


def covers(waiver: Waiver, finding: Finding) -> bool:
    same_component = waiver.component is None or waiver.component.lower() == (finding.component or "").lower()
    return finding.is_problem and waiver.check == finding.check and same_component


def apply(waivers: Iterable[Waiver], finding: Finding) -> Finding:
    if finding.check not in CATALOGUE or CATALOGUE[finding.check].waivable:
        finding.waiver = next(
            (waiver for waiver in waivers if covers(waiver, finding) and not is_expired(waiver)), None
        )
    return finding
