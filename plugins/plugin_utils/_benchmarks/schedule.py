"""Runs steps round by round. Each pool has its own steps, and all pools share the rounds."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .._model.finding import LoadTest
from .._model.run import Decision, Run
from .collective.bisection import Nodes
from .waves import full_waves, quiet_waves


@dataclass
class Batch:
    """What a step wants to run in one round."""

    title: str
    wave_s: float  # how long one wave should take
    loud: Sequence[Sequence[Nodes]] = ()  # each of these may run all at once
    quiet: Sequence[Nodes] = ()


class PoolTest:
    test: LoadTest

    def plan(self, run: Run) -> Batch | None:
        """None once the step has nothing more to run."""
        raise NotImplementedError

    def conclude(self, run: Run) -> None:
        raise NotImplementedError


AnyTest = TypeVar("AnyTest", bound=PoolTest)


@dataclass(frozen=True)
class Assignment(Generic[AnyTest]):
    step: AnyTest
    nodes: Nodes
    is_quiet: bool


@dataclass
class Schedule(Generic[AnyTest]):
    steps_by_pool: dict[str, list[AnyTest]] = field(default_factory=dict)
    waves: list[list[Assignment[AnyTest]]] = field(default_factory=list)

    def next_round(self, run: Run) -> Decision:
        """Plan `waves`, and tell the play which waves each node is in."""
        batches = {pool: batch for pool, steps in self.steps_by_pool.items() if (batch := _advance(run, steps))}
        self.waves = list(self._waves(run, batches))
        waves_of: dict[str, list[int]] = {}
        for number, wave in enumerate(self.waves):
            for assignment in wave:
                for name in assignment.nodes:
                    waves_of.setdefault(name, []).append(number)
                    run.nodes[name].under_test = assignment.step.test
        # One string, because the cost of a registered result grows with the number of values in it.
        return Decision(self._describe(batches), {"goes_on": bool(self.waves), "waves": json.dumps(waves_of)})

    def _waves(self, run: Run, batches: dict[str, Batch]) -> Iterator[list[Assignment[AnyTest]]]:
        limits = (node.options.max_parallel for node in run.nodes.values())
        max_nodes = min(filter(None, limits), default=None)

        def assigned(groups: Sequence[Nodes], is_quiet: bool) -> list[Assignment[AnyTest]]:
            steps = (self.steps_by_pool[run.nodes[group[0]].pool or ""][0] for group in groups)
            return [Assignment(step, group, is_quiet) for step, group in zip(steps, groups, strict=True)]

        for wave in quiet_waves([group for batch in batches.values() for group in batch.quiet], max_nodes):
            yield assigned(wave, True)
        for side_by_side in itertools.zip_longest(*(batch.loud for batch in batches.values()), fillvalue=()):
            for wave in full_waves([group for groups in side_by_side for group in groups], max_nodes):
                yield assigned(wave, False)

    def _describe(self, batches: dict[str, Batch]) -> str:
        if not batches:
            return ""
        titles = [batch.title if len(batches) == 1 else f"{pool}: {batch.title}" for pool, batch in batches.items()]
        runs, waves = sum(map(len, self.waves)), len(self.waves)
        seconds = waves * max(batch.wave_s for batch in batches.values())
        how = f"{runs} runs in {waves} waves" if waves > 1 else f"{runs} runs at once" if runs > 1 else "1 run"
        return f"{'; '.join(titles)}: {how}, about {_duration(seconds)}"


def _advance(run: Run, steps: list[AnyTest]) -> Batch | None:
    while steps:
        batch = steps[0].plan(run)
        if batch and (batch.quiet or any(batch.loud)):
            return batch
        steps.pop(0).conclude(run)
    return None


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
