"""What the tests of a node without a partner prove about its rails, and which are worth running next.

As between nodes, one pass proves a rail, and a rail is named only after it was slow with two proven partners.
A transfer that never started names nobody, since the ends may be on planes that are not meant to meet.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from ..blame import Link
from .lanes import HIDDEN_UPLINK, End, wire_gbits_s
from .rail_findings import Reading

_TRIES = 3


@dataclass(frozen=True)
class Port:
    """A rail of the lone node, or of a helper from another pool."""

    node: str
    pool: str
    end: End
    plane: object = None  # rails that have the same one most likely reach each other
    known_gbits_s: float = 0.0  # what a helper's rail moved in its own pool

    @property
    def name(self) -> str:
        return self.end.rail.name

    @property
    def minimum(self) -> float:
        return self.end.mark.minimum if self.end.mark else 0.0

    def can_measure(self, rail: Port) -> bool:
        """Whether the data must cross `rail`'s cable to get here, and this end is built to keep up."""
        if self.node == rail.node and not self.end.card.isdisjoint(rail.end.card):
            return False
        own, other = self.end.rail, rail.end.rail
        return (
            (own.link_layer, own.is_hca) == (other.link_layer, other.is_hca)
            and self.minimum >= rail.minimum
            and wire_gbits_s(own) >= wire_gbits_s(other)
            and not 0 < self.known_gbits_s < rail.minimum
        )

    def competes_with(self, rail: Port) -> bool:
        """Whether both ends of one transfer are known to draw on the same GPU or PCIe uplink."""
        own, other = (port.end.shares(bool(port.end.gpu)) for port in (self, rail))
        return self.node == rail.node and bool((own & other) - {HIDDEN_UPLINK})


@dataclass(frozen=True)
class RailTrial:
    far: Port
    reading: Reading
    is_quiet: bool  # nothing else ran on the node


class RailVerdict(Enum):
    PROVEN = "proven"
    AT_FAULT = "at fault"
    OPEN = "open"


class LoneEvidence:
    def __init__(self, rails: Sequence[Port]) -> None:
        self.rails = rails
        self.trials: dict[str, list[RailTrial]] = {rail.name: [] for rail in rails}

    def readings(self, rail: Port) -> list[Reading]:
        return [trial.reading for trial in self.trials[rail.name]]

    def judged(self, rail: Port) -> list[RailTrial]:
        return [trial for trial in self.trials[rail.name] if trial.reading.is_judged]

    def slow(self, rail: Port) -> list[RailTrial]:
        """The misses that have a figure, and that the node's own layout does not explain."""
        misses = (trial for trial in self.judged(rail) if trial.reading.gbits_s and not trial.reading.passes)
        return [trial for trial in misses if trial.far.can_measure(rail) and not trial.far.competes_with(rail)]

    def with_verdict(self, verdict: RailVerdict) -> list[Port]:
        return [rail for rail in self.rails if self._verdict(rail) is verdict]

    def _verdict(self, rail: Port) -> RailVerdict:
        judged = self.judged(rail)
        if any(trial.reading.passes for trial in judged):
            return RailVerdict.PROVEN
        if len(judged) > 1 and all(trial.reading.failed_here for trial in judged):
            return RailVerdict.AT_FAULT
        against = self.slow_with_proven(rail)
        is_named = len({self._party(trial.far) for trial in against}) > 1 and link_of(against).is_convincing
        return RailVerdict.AT_FAULT if is_named and not self._may_be_the_fabric(rail) else RailVerdict.OPEN

    def _may_be_the_fabric(self, rail: Port) -> bool:
        """Whether a thin link between pools explains it: several rails are slow only that way, and none passes."""
        return (
            sum(bool(self.slow(each)) for each in self.rails) > 1
            and not any(self._is_own(trial.far) for trial in self.slow(rail))
            and not any(trial.reading.passes for each in self.rails for trial in self.judged(each))
        )

    def _is_own(self, port: Port) -> bool:
        return port.node == self.rails[0].node

    def _party(self, port: Port) -> tuple[str, str]:
        """What counts as one partner. A helper does, since all its rails may lie behind one bad path."""
        return port.node, port.name if self._is_own(port) else ""

    def _is_proven_for(self, far: Port, rail: Port) -> bool:
        """Whether `far` has moved, with anybody, what `rail` must."""
        figures = [trial.reading.gbits_s for trial in self.judged(far)] if self._is_own(far) else [far.known_gbits_s]
        return any(figure and figure >= rail.minimum for figure in figures) and not far.competes_with(rail)

    def slow_with_proven(self, rail: Port) -> list[RailTrial]:
        """The slow trials whose other end is proven."""
        return [trial for trial in self.slow(rail) if self._is_proven_for(trial.far, rail)]

    def next_pairs(self, others: Iterable[Port]) -> list[tuple[Port, Port]]:
        """A partner from `others` for each open rail that can still learn from one. No port is used twice."""
        others, pairs = list(others), []
        taken: list[Port] = []
        # The least tested go first, so that another rail sits out each time.
        for rail in sorted(self.with_verdict(RailVerdict.OPEN), key=lambda rail: len(self.judged(rail))):
            choice = [far for far in others if far not in taken and far.can_measure(rail) and self._helps(far, rail)]
            if choice and rail not in taken:
                pairs.append((rail, min(choice, key=lambda far: self._cost(far, rail))))
                taken += pairs[-1]
        return pairs

    def _helps(self, far: Port, rail: Port) -> bool:
        together = [trial for trial in self.judged(rail) if trial.far == far]
        slow, against = self.slow(rail), self.slow_with_proven(rail)
        if not together:
            if self._is_proven_for(far, rail):
                parties = {self._party(trial.far) for trial in against}
                return self._party(far) not in parties and len(parties) < _TRIES
            return len(slow) < _TRIES
        if not all(trial.reading.gbits_s for trial in together):
            return len(together) == 1 and together[0].reading.failed_here
        # A repeat tells a lasting miss from noise, or from the load of the other rails.
        so_far = against if self._is_proven_for(far, rail) else slow
        return len(together) < _TRIES and not link_of(so_far).is_convincing

    def _cost(self, far: Port, rail: Port) -> tuple[bool | int, ...]:
        judged = self.judged(rail)
        # The same rail of another node of that pool is on the same plane.
        alike = [trial.reading.gbits_s for trial in judged if (trial.far.pool, trial.far.name) == (far.pool, far.name)]
        is_proven = self._is_proven_for(far, rail)
        return (
            far.competes_with(rail),
            sum(trial.far == far for trial in judged),
            0 if any(alike) else 2 if alike else 1,
            far.plane != rail.plane,
            # Two untested rails prove each other at once; after a miss, only a proven one tells more.
            is_proven if self._is_own(far) and not self.slow(rail) else not is_proven,
        )


def link_of(misses: Sequence[RailTrial]) -> Link:
    shares = [trial.reading.gbits_s / trial.reading.standard.fails_below for trial in misses]
    return Link(shares, missed_in_retest=any(trial.is_quiet for trial in misses))
