"""Findings that the site has accepted."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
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
    patterns = (pattern for entry in waiver.nodes for pattern in expand(entry))
    return not waiver.nodes or any(fnmatchcase(node.lower(), pattern.lower()) for pattern in patterns)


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
