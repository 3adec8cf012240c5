"""Narrows down a failure that shows in a large group although its pairs passed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

Nodes = tuple[str, ...]

_TRIANGLE = 3


@dataclass(frozen=True)
class Trial:
    """A run of some suspects, filled up with proven nodes where the fault needs a group of some size to show."""

    suspects: Nodes
    fillers: Nodes = ()

    @property
    def members(self) -> Nodes:
        return self.suspects + self.fillers


@dataclass
class Narrowing:
    trials: list[Trial] = field(default_factory=list)  # to run next; they share no node
    culprits: list[str] = field(default_factory=list)
    groups: list[Nodes] = field(default_factory=list)  # fail together, and no single node explains it


def narrow(failed: Nodes, passed: dict[Trial, bool], available: Sequence[str]) -> Narrowing:
    """Follow the failure of `failed` through the trials made so far."""
    bisection = _Bisection(passed, available)
    bisection.follow(Trial(failed))
    return bisection.narrowing


def _turned(ring: Nodes) -> tuple[Nodes, Nodes]:
    """As it is, and turned by a quarter: halving a ring cuts two of its hops, and the fault may be on one of them."""
    quarter = len(ring) // 4
    return ring, ring[quarter:] + ring[:quarter]


class _Bisection:
    def __init__(self, passed: dict[Trial, bool], available: Sequence[str]) -> None:
        self._passed = passed
        self._by_size = {(trial.suspects, len(trial.members)): trial for trial in passed}
        self._available = set(available)
        self._taken: set[str] = set()
        self.narrowing = Narrowing()

    def follow(self, failed: Trial) -> None:
        middle = len(failed.suspects) // 2
        halves = (failed.suspects[:middle], failed.suspects[middle:])
        if not middle:
            self.narrowing.culprits.extend(failed.suspects)
            return
        # One node alone uses no network, and a fault that needed fillers to show needs them again.
        for ring in _turned(failed.suspects) if middle > 1 and not failed.fillers else ():
            failures = self._failures(failed, [(half, len(half)) for half in (ring[:middle], ring[middle:])])
            if failures is None or failures:
                for trial in failures or []:
                    self.follow(trial)
                return
        failures = self._failures(failed, [(half, len(failed.members)) for half in halves])
        if failures is not None and len(failures) == 1:
            self.follow(failures[0])
        elif failures is not None and not self._follow_pairs(failed):
            # Neither half or both: the cause is between them, or something that they share.
            self.narrowing.groups.append(failed.suspects)

    def _follow_pairs(self, failed: Trial) -> bool:
        """Three nodes cannot be halved, but make only three pairs. False if those explain nothing."""
        if len(failed.suspects) != _TRIANGLE or failed.fillers:
            return False
        failures = self._failures(failed, [(pair, 2) for pair in combinations(failed.suspects, 2)])
        if failures is None:
            return True
        if len(failures) == 1:
            self.narrowing.groups.append(failures[0].suspects)
        elif len(failures) == 2:
            self.narrowing.culprits.extend(set(failures[0].suspects) & set(failures[1].suspects))
        return len(failures) in (1, 2)

    def _failures(self, parent: Trial, wanted: Sequence[tuple[Nodes, int]]) -> list[Trial] | None:
        """The wanted trials that failed, or None while one is still to run. No trials possible, no failures."""
        missing = [key for key in wanted if key not in self._by_size]
        if not missing:
            return [self._by_size[key] for key in wanted if not self._passed[self._by_size[key]]]
        proven = self._proven_outside(parent.suspects)
        if not self._available.issuperset(parent.suspects) or any(size - len(at) > len(proven) for at, size in missing):
            return []
        for suspects, size in missing:
            fillers = tuple(node for node in proven if node not in self._taken)[: size - len(suspects)]
            trial = Trial(suspects, fillers)
            if len(trial.members) == size and self._taken.isdisjoint(suspects):
                self._taken.update(trial.members)
                self.narrowing.trials.append(trial)
        return None

    def _proven_outside(self, suspects: Nodes) -> list[str]:
        """Nodes that passed in a group about as large as the one under suspicion."""
        passed = [trial for trial, ok in self._passed.items() if ok and len(trial.members) >= len(suspects) - 1]
        nodes = dict.fromkeys(node for trial in passed for node in trial.members)
        outside = self._available.difference(suspects)
        return [node for node in nodes if node in outside]
