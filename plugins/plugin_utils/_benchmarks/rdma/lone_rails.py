"""The tests of a node with no partner in its pool: its rails against each other, then against other pools."""

from __future__ import annotations

import ipaddress
import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ....module_utils._benchmarks.rdma.pair import PairResult, RailTransfers
from ..._model.evidence import proofs
from ..._model.finding import LoadTest
from ..._model.measurements import AttemptResult
from ..._model.run import Node, Run
from .. import under_load
from ..collective.bisection import Nodes
from ..launch.environment import address_of
from ..load_test import takes_part
from ..pair_rounds import PATH
from ..profiles import profile_of
from ..schedule import Batch, PoolTest
from ..tools import rail_obstacle
from . import lone_findings, rail_calls
from .lanes import End, ends_of
from .lone_evidence import LoneEvidence, Port, RailTrial, RailVerdict
from .rail_findings import BANDWIDTH, Reading

# Enough for each of eight rails to try every other, or every rail of a helper, in search of its plane.
MAX_ROUNDS = 8
_HELPERS_FROM_A_POOL = 2
# A switch lies between the nodes, so these count faults of a helper's own link. Others may count the lone node's.
_OWN_LINK_COUNTERS = ("link_downed", "link_error_recovery", "symbol_error")


@dataclass(frozen=True)
class _PlannedTransfer:
    rail: Port
    far: Port
    is_judged: bool  # False for a transfer from host memory that only serves to explain one from GPU memory
    turn: int


def _ports(node: Node) -> list[Port]:
    ends = ends_of(node, {rail.name: rail for rail in node.networks.rails if rail.is_active})
    known = {name: result.gbits_s or 0.0 for name, result in node.measurements.rails.items()}
    return [
        Port(node.name, node.pool or "", end, _plane(node, end), known.get(name, 0.0)) for name, end in ends.items()
    ]


def _plane(node: Node, end: End) -> object:
    if end.rail.link_layer == "InfiniBand":
        return next((port.subnet_manager_lid for port in node.facts.rdma.ports if port.name == end.rail.name), None)
    return end.rail.address and ipaddress.ip_interface(end.rail.address).network


class LoneRails(PoolTest):
    """Rounds in which each rail that is still open gets a new partner on another adapter of the same node."""

    test = LoadTest(proofs.RAILS)
    _title = "between its own rails"

    def __init__(self, node: Node, evidence: LoneEvidence | None = None) -> None:
        self.name = node.name
        self.evidence = evidence or LoneEvidence(_ports(node))
        self._entries: list[_PlannedTransfer] = []
        self._rounds = 0

    def _next_pairs(self, run: Run) -> list[tuple[Port, Port]]:
        return self.evidence.next_pairs(self.evidence.rails)

    def plan(self, run: Run) -> Batch | None:
        node = run.nodes[self.name]
        pairs = self._next_pairs(run) if takes_part(node) and self._rounds < MAX_ROUNDS else []
        if not pairs:
            return None
        is_retest = any(self._is_in_doubt(rail) for rail, _far in pairs)
        self._rounds += 1
        self._entries = self._in_turns(pairs, True, 0)
        in_doubt = [(rail, far) for rail, far in pairs if rail.end.gpu and self._is_in_doubt(rail)]
        self._entries += self._in_turns(in_doubt, False, self._turns)
        group = tuple(dict.fromkeys((self.name, pairs[0][1].node)))
        title = f"RDMA, {self.name} {self._title}, round {self._rounds} of at most {MAX_ROUNDS}"
        wave_s = profile_of(node.options).rail_wave_s(self._turns)
        return Batch(title, wave_s, retests=[group]) if is_retest else Batch(title, wave_s, [[group]])

    @property
    def _turns(self) -> int:
        return len({entry.turn for entry in self._entries})

    def _is_in_doubt(self, rail: Port) -> bool:
        return any(trial.reading.gbits_s or trial.reading.failed_here for trial in self.evidence.judged(rail))

    def _in_turns(self, pairs: list[tuple[Port, Port]], is_judged: bool, first_turn: int) -> list[_PlannedTransfer]:
        parts = [
            {(port.node, part) for port in pair for part in port.end.shares(is_judged and bool(port.end.gpu))}
            for pair in pairs
        ]
        is_retest = any(self._is_in_doubt(rail) for rail, _far in pairs)
        # Retests run one by one, since rails of one node meet at the spine, which may be oversubscribed.
        turns = range(first_turn, first_turn + len(pairs)) if is_retest else rail_calls.in_turns(parts, first_turn)
        return [_PlannedTransfer(rail, far, is_judged, turn) for (rail, far), turn in zip(pairs, turns, strict=True)]

    def send(self, run: Run, group: Nodes, wave: int, wave_size: int) -> None:
        node, peer = run.nodes[group[0]], run.nodes[group[-1]]
        near = [rail_calls.rail_option(it.rail.end, it.far.end, it.is_judged, it.turn) for it in self._entries]
        far = [rail_calls.rail_option(it.far.end, it.rail.end, it.is_judged, it.turn) for it in self._entries]
        sides: dict[Node, dict[str, Any]] = {node: {"rails": near, "peer_rails": far}}
        if peer is not node:
            sides[node] = {"peer": address_of(peer), "sends_first": True, "rails": near}
            sides[peer] = {"peer": address_of(node), "sends_first": False, "rails": far}
        for each, side in sides.items():
            rail_calls.send(run, each, side, [node, peer], wave, wave_size)

    def take(self, run: Run, group: Nodes, wave: int, is_quiet: bool) -> None:
        record = AttemptResult("rdma", f"{self._title}, round {self._rounds}", list(group), is_quiet, "Gb/s", {})
        run.measurements[run.nodes[self.name].pool or ""].attempts.append(record)
        results = self._results(run, group, wave)
        if isinstance(results, str):
            record.problem = f"void: {results}"
            return
        misses = []
        for entry, here, there in zip(self._entries, *results, strict=True):
            label = f"{entry.rail.name} with {entry.far.name}"
            record.figures[label if entry.is_judged else f"{label} from host memory"] = rail_calls.figures(here, there)
            is_alone = sum(other.turn == entry.turn for other in self._entries) == 1
            reading = self._note(entry.rail, entry.far, here, there, entry.is_judged, is_alone)
            if entry.far.node == self.name and entry.rail.can_measure(entry.far):
                self._note(entry.far, entry.rail, there, here, entry.is_judged, is_alone)
            misses += [label] if entry.is_judged and not reading.passes else []
        record.problem = f"under the pass mark: {', '.join(misses)}" if misses else None

    def _note(
        self, rail: Port, far: Port, here: RailTransfers, there: RailTransfers, judged: bool, alone: bool
    ) -> Reading:
        partner = far.name if far.node == self.name else far.node
        reading = rail_calls.reading(partner, here, there, rail.end.mark, judged and bool(rail.end.gpu), judged)
        self.evidence.trials[rail.name].append(RailTrial(far, reading, alone))
        return reading

    def _results(self, run: Run, group: Nodes, wave: int) -> tuple[list[RailTransfers], list[RailTransfers]] | str:
        """Both ends of every entry, or why there are none."""
        node, count = run.nodes[self.name], len(self._entries)
        own = rail_calls.result(node, wave, (count, count if len(group) == 1 else 0), self._rounds)
        far = self._far_ends(run, group, wave, own)
        if isinstance(own, str):
            return own
        under_load.note_ports(node, own.port_errors)
        return far if isinstance(far, str) else (own.rails, far)

    def _far_ends(self, run: Run, group: Nodes, wave: int, own: PairResult | str) -> list[RailTransfers] | str:
        return own if isinstance(own, str) else own.peer_rails

    def conclude(self, run: Run) -> None:
        node = run.nodes[self.name]
        lone_findings.conclude(node, self.evidence, takes_part(node))
        under_load.judge([node])


class OtherPools(LoneRails):
    """Partners from other pools for the rails that are still open. They have had their own test, and get no verdict."""

    _title = "with another pool"

    def __init__(self, run: Run, earlier: LoneRails) -> None:
        node = run.nodes[earlier.name]
        super().__init__(node, earlier.evidence)
        is_needed = self.evidence.with_verdict(RailVerdict.OPEN) and not rail_obstacle(node, group=True)
        others = [nodes for pool, nodes in run.pools.items() if is_needed and pool != node.pool]
        self._helpers = {name: ports for nodes in others for name, ports in self._best_of(nodes)}
        self._rounds_with: Counter[str] = Counter()
        self._replaced = [finding for finding in node.stage_findings if finding.check in (BANDWIDTH.id, PATH.id)]

    def _best_of(self, pool: list[Node]) -> list[tuple[str, list[Port]]]:
        able = (node for node in pool if takes_part(node) and node.networks.has_testable_rails)
        offers = [(node.name, _ports(node)) for node in able if not rail_obstacle(node, group=True)]
        # Those with the most proven rails first.
        offers.sort(key=lambda offer: -sum(port.known_gbits_s > 0 for port in offer[1]))
        useful = (offer for offer in offers if self.evidence.next_pairs(offer[1]))
        return list(itertools.islice(useful, _HELPERS_FROM_A_POOL))

    def _next_pairs(self, run: Run) -> list[tuple[Port, Port]]:
        trials = [trial for rail in self.evidence.rails for trial in self.evidence.judged(rail)]
        reached = {trial.far.pool for trial in trials if trial.reading.gbits_s}

        def priority(name: str) -> tuple[int, int]:
            """A pool that has never answered may be on another fabric, so the others get their turn."""
            pool = run.nodes[name].pool
            in_vain = sum(count for other, count in self._rounds_with.items() if run.nodes[other].pool == pool)
            return 0 if pool in reached else in_vain, self._rounds_with[name]

        for name in sorted(self._helpers, key=priority):
            pairs = self.evidence.next_pairs(self._helpers[name]) if takes_part(run.nodes[name]) else []
            if pairs:
                self._rounds_with[name] += 1
                return pairs
        return []

    def _far_ends(self, run: Run, group: Nodes, wave: int, own: PairResult | str) -> list[RailTransfers] | str:
        helper = run.nodes[group[-1]]
        result = rail_calls.result(helper, wave, (len(self._entries), 0), self._rounds, helps=True)
        if isinstance(result, str):
            del self._helpers[helper.name]
            return result
        grown = {
            port: own_link
            for port, counters in result.port_errors.items()
            if (own_link := {name: counters[name] for name in _OWN_LINK_COUNTERS if name in counters})
        }
        if grown:
            under_load.note_ports(helper, grown)
            under_load.judge([helper])
        return result.rails

    def conclude(self, run: Run) -> None:
        if self._rounds:
            node = run.nodes[self.name]
            node.stage_findings = [finding for finding in node.stage_findings if finding not in self._replaced]
            super().conclude(run)
