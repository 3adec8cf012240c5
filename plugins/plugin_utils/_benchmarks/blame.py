"""What a set of pair tests proves, and which part explains the rest.

One pass on a rail proves both of its ends, since a transfer is only as fast as its slower end. A part is named only
when failures against proven parts leave no other explanation.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum

Pair = tuple[str, str]

# Noise can carry a healthy result a little under the mark, but not this far.
_CLEAR_MISS = 0.94
# Two misses of which one is clear, or three narrow ones.
_CONVINCING = 3
_SMALL_POOL = 8


@dataclass(frozen=True)
class Attempt:
    """One test of a pair, on every rail that both nodes have."""

    pair: Pair
    is_quiet: bool  # a retest, with few others running
    misses: Mapping[str, float]  # rail -> the slower direction as a share of the mark; 0 if it did not work


class Cause(str, Enum):
    NODE = "node"  # every rail of one node
    RAIL = "rail"
    PATH = "path"  # between two nodes that are good with other partners
    FABRIC = "fabric"  # no pair passes, even on a quiet fabric
    CONGESTION = "congestion"  # slow while all pairs ran, fine on a quiet fabric
    UNSTEADY = "unsteady"  # a clear miss between two good nodes that did not come back, or was not retested
    UNDETERMINED = "undetermined"
    UNTESTED = "untested"


@dataclass(frozen=True)
class Blame:
    cause: Cause
    nodes: tuple[str, ...]
    rails: tuple[str, ...]


@dataclass
class Link:
    """The history of one rail between two nodes, kept only if it ever missed."""

    misses: list[float] = field(default_factory=list)
    missed_in_retest: bool = False
    passed: bool = False

    @property
    def weight(self) -> int:
        return sum(2 if share < _CLEAR_MISS else 1 for share in self.misses)

    @property
    def is_narrow(self) -> bool:
        return self.weight == len(self.misses)

    @property
    def is_convincing(self) -> bool:
        return self.missed_in_retest and self.weight >= _CONVINCING


class PairEvidence:
    def __init__(self, rails_of: Mapping[str, frozenset[str]], attempts: Iterable[Attempt]) -> None:
        self.rails_of = rails_of
        self.unproven = dict(rails_of)
        self.history: dict[Pair, list[Attempt]] = defaultdict(list)
        for attempt in attempts:
            one, other = attempt.pair
            self.history[pair_of(one, other)].append(attempt)
            passed = (rails_of[one] & rails_of[other]).difference(attempt.misses)
            self.unproven[one] -= passed
            self.unproven[other] -= passed
        self.links = dict(self._links())
        self._missed_with: dict[tuple[str, str], dict[str, Link]] = defaultdict(dict)
        for ((one, other), rail), link in self.links.items():
            self._missed_with[one, rail][other] = self._missed_with[other, rail][one] = link
        self.slow_everywhere = frozenset(filter(self._is_slow_everywhere, {rail for _, rail in self.links}))

    def _links(self) -> Iterator[tuple[tuple[Pair, str], Link]]:
        for pair, attempts in self.history.items():
            for rail in sorted({rail for attempt in attempts for rail in attempt.misses}):
                missed = [attempt for attempt in attempts if rail in attempt.misses]
                shares = [attempt.misses[rail] for attempt in missed]
                yield (pair, rail), Link(shares, any(each.is_quiet for each in missed), len(missed) < len(attempts))

    def _is_slow_everywhere(self, rail: str) -> bool:
        if any(self.is_proven(node, rail) for node in self.rails_of):
            return False
        missed = [partners for (_, name), partners in self._missed_with.items() if name == rail]
        # In a small pool, a few bad nodes can spoil every pair of two rounds.
        rounds = 3 if len(missed) <= _SMALL_POOL else 2
        return (
            sum(map(len, missed)) // 2 >= rounds * (len(missed) // 2)
            and min(map(len, missed)) >= 2
            and any(link.missed_in_retest for partners in missed for link in partners.values())
        )

    def is_proven(self, node: str, rail: str) -> bool:
        return rail in self.rails_of[node] and rail not in self.unproven[node]

    def have_met(self, one: str, other: str) -> bool:
        return pair_of(one, other) in self.history

    def is_at_fault(self, node: str, rail: str) -> bool:
        """Whether the rail never passed, and missed with two proven partners. With one, the path could be the cause."""
        partners = self._missed_with.get((node, rail), {})
        links = [link for partner, link in partners.items() if self.is_proven(partner, rail)]
        return (
            rail in self.unproven[node]
            and len(links) >= 2
            and any(link.missed_in_retest for link in links)
            and sum(link.weight for link in links) >= _CONVINCING
        )

    def open_rails(self, node: str) -> frozenset[str]:
        """The rails of a node that are neither proven nor explained."""
        rails = self.unproven[node]
        return rails and frozenset(rail for rail in rails - self.slow_everywhere if not self.is_at_fault(node, rail))

    def links_between_proven_ends(self) -> Iterator[tuple[Pair, str, Link]]:
        for (pair, rail), link in self.links.items():
            if all(self.is_proven(node, rail) for node in pair):
                yield pair, rail, link

    def blames(self) -> list[Blame]:
        rails: dict[tuple[Cause, tuple[str, ...]], list[str]] = defaultdict(list)
        for node, unproven in self.unproven.items():
            for rail in sorted(unproven):
                rails[self._cause_at_end(node, rail), (node,)].append(rail)
        for pair, rail, link in self.links_between_proven_ends():
            if cause := _cause_on_link(link):
                rails[cause, pair].append(rail)
        return [self._blame(cause, nodes, tuple(names)) for (cause, nodes), names in rails.items()]

    def _cause_at_end(self, node: str, rail: str) -> Cause:
        if (node, rail) not in self._missed_with:
            return Cause.UNTESTED
        if rail in self.slow_everywhere:
            return Cause.FABRIC
        return Cause.RAIL if self.is_at_fault(node, rail) else Cause.UNDETERMINED

    def _blame(self, cause: Cause, nodes: tuple[str, ...], rails: tuple[str, ...]) -> Blame:
        is_whole_node = cause is Cause.RAIL and len(rails) == len(self.rails_of[nodes[0]])
        return Blame(Cause.NODE if is_whole_node else cause, nodes, rails)


def _cause_on_link(link: Link) -> Cause | None:
    if not link.passed and link.is_convincing:
        return Cause.PATH
    if link.is_narrow and link.passed:
        return None
    return Cause.CONGESTION if link.passed and not link.missed_in_retest and all(link.misses) else Cause.UNSTEADY


def pair_of(one: str, other: str) -> Pair:
    return (one, other) if one < other else (other, one)
