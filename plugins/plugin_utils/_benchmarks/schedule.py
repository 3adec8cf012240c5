"""Runs load tests round by round, and each round in waves. Each pool has its own tests, and all share the rounds."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .._model.finding import LoadTest
from .._model.run import Decision, Run
from .collective.bisection import Nodes

# With a quarter of the load, a spine that is oversubscribed up to four to one slows nobody.
_RETEST_WAVES = 4


@dataclass
class Batch:
    """What a test wants to run in one round."""

    title: str
    wave_s: float  # how long one wave should take
    at_once: Sequence[Sequence[Nodes]] = ()  # sets of groups; all groups of one set may run together
    retests: Sequence[Nodes] = ()  # these run a few at a time


class PoolTest:
    test: LoadTest

    def plan(self, run: Run) -> Batch | None:
        """The next round, or None once the test has nothing more to run."""
        raise NotImplementedError

    def conclude(self, run: Run) -> None:
        """Turn what was measured into findings."""
        raise NotImplementedError


AnyTest = TypeVar("AnyTest", bound=PoolTest)


@dataclass(frozen=True)
class Assignment(Generic[AnyTest]):
    pool_test: AnyTest
    nodes: Nodes
    is_quiet: bool  # a retest, with few others running


@dataclass
class Schedule(Generic[AnyTest]):
    tests_by_pool: dict[str, list[AnyTest]] = field(default_factory=dict)
    waves: list[list[Assignment[AnyTest]]] = field(default_factory=list)

    def next_round(self, run: Run) -> Decision:
        """Plan `waves`, and tell the play which waves each node is in."""
        batches = {pool: batch for pool, tests in self.tests_by_pool.items() if (batch := _advance(run, tests))}
        self.waves = list(self._waves(run, batches))
        waves_of: dict[str, list[int]] = {}
        for number, wave in enumerate(self.waves):
            for assignment in wave:
                for name in assignment.nodes:
                    waves_of.setdefault(name, []).append(number)
                    run.nodes[name].under_test = assignment.pool_test.test
        # One string, because the cost of a registered result grows with the number of values in it.
        values = {"goes_on": bool(self.waves), "waves": json.dumps(waves_of)}
        seconds = len(self.waves) * max((batch.wave_s for batch in batches.values()), default=0)
        return Decision(self._describe(batches, seconds), values, takes_s=seconds)

    def _waves(self, run: Run, batches: dict[str, Batch]) -> Iterator[list[Assignment[AnyTest]]]:
        limits = (node.options.max_parallel for node in run.nodes.values())
        max_nodes = min(filter(None, limits), default=None)

        def assigned(groups: Sequence[Nodes], is_quiet: bool) -> list[Assignment[AnyTest]]:
            return [Assignment(self.tests_by_pool[run.nodes[it[0]].pool or ""][0], it, is_quiet) for it in groups]

        for wave in retest_waves([group for batch in batches.values() for group in batch.retests], max_nodes):
            yield assigned(wave, True)
        for side_by_side in itertools.zip_longest(*(batch.at_once for batch in batches.values()), fillvalue=()):
            for wave in full_waves([group for groups in side_by_side for group in groups], max_nodes):
                yield assigned(wave, False)

    def _describe(self, batches: dict[str, Batch], seconds: float) -> str:
        if not batches:
            return ""
        titles = [batch.title if len(batches) == 1 else f"{pool}: {batch.title}" for pool, batch in batches.items()]
        runs, waves = sum(map(len, self.waves)), len(self.waves)
        how = f"{runs} runs in {waves} waves" if waves > 1 else f"{runs} runs at once" if runs > 1 else "1 run"
        return f"{'; '.join(titles)}: {how}, about {_duration(seconds)}"


def full_waves(groups: Sequence[Nodes], max_nodes: int | None) -> list[list[Nodes]]:
    """As few waves as `max_nodes` allows. A group that is larger than that runs alone."""
    waves: list[list[Nodes]] = []
    load = 0
    for group in groups:
        if not waves or (max_nodes and load + len(group) > max_nodes):
            waves.append([])
            load = 0
        waves[-1].append(group)
        load += len(group)
    return waves


def retest_waves(groups: Sequence[Nodes], max_nodes: int | None) -> list[list[Nodes]]:
    """Waves of every fourth group, which keep the fabric quiet: neighbours in the inventory tend to share a switch."""
    return [wave for first in range(_RETEST_WAVES) for wave in full_waves(groups[first::_RETEST_WAVES], max_nodes)]


def _advance(run: Run, tests: list[AnyTest]) -> Batch | None:
    """The next round of the first test that has one. Those before it are concluded and dropped."""
    while tests:
        batch = tests[0].plan(run)
        if batch and (batch.retests or any(batch.at_once)):
            return batch
        tests.pop(0).conclude(run)
    return None


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
