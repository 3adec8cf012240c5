"""Which pairs to test next. A node is in at most one pair of a round."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .blame import Pair, PairEvidence

MAX_ROUNDS = 4


@dataclass
class Round:
    at_once: list[Pair] = field(default_factory=list)
    retests: list[Pair] = field(default_factory=list)  # a few at a time, on a quiet fabric

    def __bool__(self) -> bool:
        return bool(self.at_once or self.retests)


def next_round(
    evidence: PairEvidence, nodes: Sequence[str], rounds_done: int, rack_of: Mapping[str, str] | None = None
) -> Round:
    """Plan a round for the `nodes` that can still take part. It is empty once nothing is left to learn."""
    if rounds_done >= MAX_ROUNDS:
        return Round()
    rack_of = rack_of or {}
    if not rounds_done:
        return Round(at_once=_within_racks(nodes, rack_of))
    planner = _Retests(evidence, nodes, rack_of)
    retests = planner.plan()
    return Round(_across_racks(list(planner.free), rack_of) if rounds_done == 1 else [], retests)


def disjoint(pairs: Iterable[Pair]) -> list[Pair]:
    """Those of the pairs that share no node with an earlier one, and so fit in one round."""
    chosen: list[Pair] = []
    for pair in pairs:
        if all(set(pair).isdisjoint(other) for other in chosen):
            chosen.append(pair)
    return chosen


def all_pairs(nodes: Sequence[str]) -> Iterator[list[Pair]]:
    """Rounds in which every node meets every other once: one stays put while the others rotate."""
    seats: list[str | None] = [*nodes, None] if len(nodes) % 2 else [*nodes]
    for _ in seats[1:]:
        facing = zip(seats[: len(seats) // 2], reversed(seats), strict=False)
        yield [(one, other) for one, other in facing if one is not None and other is not None]
        seats.insert(1, seats.pop())


def _by_rack(nodes: Iterable[str], rack_of: Mapping[str, str]) -> dict[str, list[str]]:
    racks = defaultdict(list)
    for node in nodes:
        racks[rack_of.get(node, "")].append(node)
    return racks


def _neighbours(nodes: Sequence[str]) -> list[Pair]:
    return list(zip(nodes[::2], nodes[1::2], strict=False))


def _within_racks(nodes: Sequence[str], rack_of: Mapping[str, str]) -> list[Pair]:
    racks = _by_rack(nodes, rack_of).values()
    left_over = [rack[-1] for rack in racks if len(rack) % 2]
    return [pair for rack in (*racks, left_over) for pair in _neighbours(rack)]


def _across_racks(nodes: Sequence[str], rack_of: Mapping[str, str]) -> list[Pair]:
    in_order = [node for rack in _by_rack(nodes, rack_of).values() for node in rack]
    facing = zip(in_order, in_order[(len(in_order) + 1) // 2 :], strict=False)
    return [(one, other) for one, other in facing if rack_of.get(one) != rack_of.get(other)]


class _Retests:
    def __init__(self, evidence: PairEvidence, nodes: Sequence[str], rack_of: Mapping[str, str]) -> None:
        self._evidence = evidence
        self._rack_of = rack_of
        self._open = {node: rails for node in nodes if (rails := evidence.open_rails(node))}
        self._pairs: list[Pair] = []
        self.free = dict.fromkeys(nodes)

    def plan(self) -> list[Pair]:
        links = self._evidence.links
        # A first narrow miss is most often noise, and one repeat settles that.
        clear = {pair for (pair, _), link in links.items() if not link.passed and link.weight > 1}
        self._repeat(pair for (pair, _), link in links.items() if not link.passed and pair not in clear)
        between_proven = self._evidence.links_between_proven_ends()
        paths = [pair for pair, _, link in between_proven if not link.passed and not link.is_convincing]
        self._repeat(pair for pair in paths if not any(node in self._open for node in pair))
        self._with_proven_partners()
        self._with_each_other()
        # With nobody else to try, a repeat at least tells a lasting fault from a passing one.
        self._repeat(pair for (pair, _), link in links.items() if self._is_worth_repeating(pair, link.is_convincing))
        return self._pairs

    def _is_worth_repeating(self, pair: Pair, is_convincing: bool) -> bool:
        return not is_convincing and any(node in self._open for node in pair) and len(self._evidence.history[pair]) < 3

    def _take(self, one: str, other: str) -> None:
        del self.free[one], self.free[other]
        self._pairs.append((one, other))

    def _repeat(self, pairs: Iterable[Pair]) -> None:
        for one, other in pairs:
            if one in self.free and other in self.free:
                self._take(one, other)

    def _suspects(self) -> list[str]:
        return [node for node in self._open if node in self.free]

    def _with_proven_partners(self) -> None:
        evidence = self._evidence
        helpers = [node for node in self.free if node not in self._open]
        # Used from the end, so that the flawless go first.
        helpers.sort(key=lambda node: -len(evidence.unproven[node]))
        racks = _by_rack(helpers, self._rack_of)
        for suspect in self._suspects():
            near = racks.get(self._rack_of.get(suspect, ""), [])
            partner = self._helper_from(near, suspect) or self._helper_from(helpers, suspect)
            if partner:
                self._take(suspect, partner)

    def _helper_from(self, helpers: list[str], suspect: str) -> str | None:
        while helpers and helpers[-1] not in self.free:
            helpers.pop()
        for helper in reversed(helpers):
            if (
                helper in self.free
                and not self._evidence.have_met(suspect, helper)
                and all(self._evidence.is_proven(helper, rail) for rail in self._open[suspect])
            ):
                return helper
        return None

    def _with_each_other(self) -> None:
        """Pair the suspects that found no proven partner. Any new pairing can still prove both of its ends."""
        waiting: list[str] = []
        # The least tested go first, so that in an odd pool another node sits out each time.
        partners = Counter(node for pair in self._evidence.history for node in pair)
        for suspect in sorted(self._suspects(), key=lambda node: partners[node]):
            partner = next((node for node in waiting if not self._evidence.have_met(suspect, node)), None)
            if partner:
                waiting.remove(partner)
                self._take(partner, suspect)
            else:
                waiting.append(suspect)
