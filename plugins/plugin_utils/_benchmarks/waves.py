"""Splits the groups of a round into waves that run one after another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

Group = TypeVar("Group", bound=Sequence[str])

# With a quarter of the load, a spine that is oversubscribed up to four to one slows nobody.
QUIET_WAVES = 4


def full_waves(groups: Sequence[Group], max_nodes: int | None) -> list[list[Group]]:
    """As few waves as `max_nodes` allows. A group that is larger than that runs alone."""
    waves: list[list[Group]] = []
    load = 0
    for group in groups:
        if not waves or (max_nodes and load + len(group) > max_nodes):
            waves.append([])
            load = 0
        waves[-1].append(group)
        load += len(group)
    return waves


def quiet_waves(groups: Sequence[Group], max_nodes: int | None) -> list[list[Group]]:
    """Dealt out like cards, because neighbours in the inventory tend to share a switch."""
    return [wave for first in range(QUIET_WAVES) for wave in full_waves(groups[first::QUIET_WAVES], max_nodes)]
