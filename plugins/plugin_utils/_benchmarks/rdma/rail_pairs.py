"""The test that measures every rail of a pool in pairs."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass

from ....module_utils._benchmarks.rdma.pair import PairResult
from ..._model.evidence import proofs
from ..._model.finding import LoadTest
from ..._model.marks import Mark
from ..._model.measurements import AttemptResult
from ..._model.run import Node, Run
from .. import pairing, under_load
from ..blame import Attempt, PairEvidence
from ..collective.bisection import Nodes
from ..launch.environment import address_of
from ..pair_rounds import confirm_paths, next_batch
from ..profiles import profile_of
from ..schedule import Batch, PoolTest
from . import rail_calls, rail_findings
from .lanes import ends_of, match_lanes
from .rail_findings import Reading


@dataclass(frozen=True)
class _PairedRail:
    lane: str
    from_gpu: bool
    is_judged: bool  # False for a transfer from host memory that only serves to explain one from GPU memory
    turn: int


class RailPairs(PoolTest):
    test = LoadTest(proofs.RAILS)

    def __init__(self, pool: str, nodes: list[Node]) -> None:
        self._pool = pool
        self._options = nodes[0].options
        self._profile = profile_of(self._options)
        lanes = match_lanes(nodes)
        self._ends = {node.name: ends_of(node, lanes[node.name]) for node in nodes}
        self._attempts: list[Attempt] = []
        self._readings: dict[tuple[str, str], list[Reading]] = defaultdict(list)  # by node and lane
        self._missed: set[tuple[str, str]] = set()
        self._entries: dict[Nodes, list[_PairedRail]] = {}
        self._rounds = 0

    def _evidence(self) -> PairEvidence:
        return PairEvidence({name: frozenset(ends) for name, ends in self._ends.items()}, self._attempts)

    def plan(self, run: Run) -> Batch | None:
        if self._options.all_pairs and not self._rounds:
            batch: Batch | None = Batch("RDMA, all pairs", 0, list(pairing.all_pairs(list(self._ends))))
        else:
            batch = next_batch(run, self._evidence(), self._rounds, "RDMA pairs", 0)
        if batch:
            self._rounds += 1
            self._entries = {pair: self._plan_pair(pair) for pair in itertools.chain(batch.retests, *batch.at_once)}
            batch.wave_s = self._profile.rail_wave_s(max(map(_turns, self._entries.values()), default=0))
        return batch

    def conclude(self, run: Run) -> None:
        evidence = self._evidence()
        rail_findings.conclude(run, self._ends, self._readings, evidence.blames())
        confirm_paths(run, evidence, self.test)
        under_load.judge([run.nodes[name] for name in self._ends])

    def _plan_pair(self, pair: Nodes) -> list[_PairedRail]:
        lanes = [lane for lane in self._ends[pair[0]] if lane in self._ends[pair[1]]]
        from_gpu = {lane: all(self._ends[name][lane].gpu for name in pair) for lane in lanes}
        judged = self._in_turns(pair, from_gpu, True, 0)
        in_doubt = [lane for lane in lanes if from_gpu[lane] and any((name, lane) in self._missed for name in pair)]
        return judged + self._in_turns(pair, dict.fromkeys(in_doubt, False), False, _turns(judged))

    def _in_turns(self, pair: Nodes, from_gpu: dict[str, bool], is_judged: bool, first_turn: int) -> list[_PairedRail]:
        parts = [
            {(name, part) for name in pair for part in self._ends[name][lane].shares(uses_gpu)}
            for lane, uses_gpu in from_gpu.items()
        ]
        turns = rail_calls.in_turns(parts, first_turn)
        return [_PairedRail(lane, from_gpu[lane], is_judged, turn) for lane, turn in zip(from_gpu, turns, strict=True)]

    def send(self, run: Run, pair: Nodes, wave: int, wave_size: int) -> None:
        entries = self._entries[pair]
        for name, peer in (pair, pair[::-1]) if entries else ():
            own, far = self._ends[name], self._ends[peer]
            rails = [rail_calls.rail_option(own[it.lane], far[it.lane], it.from_gpu, it.turn) for it in entries]
            sides = {"peer": address_of(run.nodes[peer]), "sends_first": name == pair[0], "rails": rails}
            rail_calls.send(run, run.nodes[name], sides, [run.nodes[it] for it in pair], wave, wave_size)

    def take(self, run: Run, pair: Nodes, wave: int, is_quiet: bool) -> None:
        entries = self._entries[pair]
        record = AttemptResult("rdma", f"pairs, round {self._rounds}", list(pair), is_quiet, "Gb/s", {})
        run.measurements[self._pool].attempts.append(record)
        one, other = (self._result(run.nodes[name], wave, len(entries)) for name in pair)
        if isinstance(one, str) or isinstance(other, str):
            record.problem = f"void: {one if isinstance(one, str) else other}"
            return
        misses = {}
        for entry, here, there in zip(entries, one.rails, other.rails, strict=True):
            mark = self._mark(pair, entry.lane)
            label = entry.lane if entry.is_judged else f"{entry.lane} from host memory"
            record.figures[label] = rail_calls.figures(here, there)
            for name, partner, own, far in ((pair[0], pair[1], here, there), (pair[1], pair[0], there, here)):
                reading = rail_calls.reading(partner, own, far, mark, entry.from_gpu, entry.is_judged)
                reading.unlike_releases = rail_calls.unlike_releases(run.nodes[name], run.nodes[partner])
                self._readings[name, entry.lane].append(reading)
            if entry.is_judged and not reading.passes:
                misses[entry.lane] = reading.gbits_s / mark.minimum if mark else 0.0
                self._missed.update((name, entry.lane) for name in pair)
        record.problem = f"under the pass mark: {', '.join(misses)}" if misses else None
        self._attempts.append(Attempt((pair[0], pair[1]), is_quiet, misses))

    def _mark(self, pair: Nodes, lane: str) -> Mark | None:
        marks = filter(None, (self._ends[name][lane].mark for name in pair))
        return min(marks, key=lambda mark: mark.minimum, default=None)

    def _result(self, node: Node, wave: int, entries: int) -> PairResult | str:
        result = rail_calls.result(node, wave, (entries, 0), self._rounds)
        if isinstance(result, PairResult):
            under_load.note_ports(node, result.port_errors)
        return result


def _turns(entries: list[_PairedRail]) -> int:
    return len({entry.turn for entry in entries})
