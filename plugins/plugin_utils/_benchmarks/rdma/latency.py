"""Every rail's latency in pairs, with the same rounds and blame as its bandwidth."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass

from ....module_utils._benchmarks.benchmark_tools import beside
from ....module_utils._benchmarks.rdma.pair import PairResult, RailTransfers
from ..._base.node_ranges import compress
from ..._fabric import paths
from ..._model import efa
from ..._model.evidence import proofs
from ..._model.finding import Check, Finding, LoadTest, Remedy
from ..._model.images import perftest_of
from ..._model.measurements import AttemptResult
from ..._model.run import Node, Run
from .. import pairing
from ..blame import Attempt, Cause, PairEvidence
from ..collective.bisection import Nodes
from ..launch.environment import address_of
from ..load_test import taking_part
from ..pair_rounds import LINK_CAUSES, UNDETERMINED_REMEDY, racks_of
from ..schedule import Batch, PoolTest
from . import rail_calls
from .lanes import ends_of, match_lanes

TITLE = "rail latency"
# The first is the gate of oci-hpc's health checks. Ethernet switches take longer, and the others are our own choice.
_USUAL_US = {"InfiniBand": 5.0, "Ethernet": 10.0, "EFA": 40.0}
_TIMES_THE_PEERS = 2
_WAVE_S = 5
LATENCY = Check(
    "benchmark.rail_latency",
    title="Every rail answers quickly",
    reads="ib_write_lat, or on EFA ib_send_lat, between pairs of nodes",
    rule=f"Warns of a median over {_USUAL_US['InfiniBand']:g} us on InfiniBand, {_USUAL_US['Ethernet']:g} on "
    f"Ethernet or {_USUAL_US['EFA']:g} on EFA. Fails if it is also over {_TIMES_THE_PEERS} times the pool's, or over "
    "`readiness_pass_marks.rail_latency_us`, with two partners that are good.",
    needs_load=True,
)
_ONE_RAIL = Remedy(
    "reseat", "check the adapter's PCIe link and firmware, its cable, and the switch port's FEC and QoS."
)
_SHARED = Remedy("configure", "check CPU power saving and PCIe ASPM on the hosts, and the switches between them.")


def can_measure(node: Node) -> bool:
    perftest = perftest_of(node)
    return bool(perftest and perftest.has_latency) and all(rail.is_hca for rail in node.networks.rails)


@dataclass
class _PingPong:
    pair: Nodes
    is_quiet: bool
    latencies_us: dict[str, float | None]  # by lane; None where the tool gave none
    error: str | None


class RailLatency(PoolTest):
    test = LoadTest(proofs.LATENCY)

    def __init__(self, pool: str, nodes: list[Node]) -> None:
        self._pool = pool
        self._chosen_us = min(filter(None, (node.options.pass_marks.rail_latency_us for node in nodes)), default=None)
        lanes = match_lanes(nodes)
        self._ends = {node.name: ends_of(node, lanes[node.name]) for node in nodes}
        self._usual_us = max(_USUAL_US.get(str(rail.link_layer), 0) for rail in nodes[0].networks.rails)
        self._tries: list[_PingPong] = []
        self._rounds = 0

    def _lanes(self, pair: Nodes) -> list[str]:
        return [lane for lane in self._ends[pair[0]] if lane in self._ends[pair[1]]]

    def _best(self) -> dict[str, dict[str, float]]:
        best: dict[str, dict[str, float]] = defaultdict(dict)
        for each in self._tries:
            for name, (lane, latency_us) in itertools.product(each.pair, each.latencies_us.items()):
                best[name].update({lane: min(latency_us, best[name].get(lane, latency_us))} if latency_us else {})
        return best

    def _limit_us(self, run: Run) -> tuple[float, str]:
        """Above it a rail is at fault, and where that comes from."""
        figures = {run.nodes[name]: list(own.values()) for name, own in self._best().items() if own}
        peers = run.peer_figures(self._pool, proofs.LATENCY, figures, is_delay=True)
        if self._chosen_us:
            return self._chosen_us, "readiness_pass_marks.rail_latency_us"
        beside_peers = _TIMES_THE_PEERS * statistics.median_low(peers or [0])
        return max(
            (self._usual_us, "the most that is usual on this link layer"),
            (beside_peers, f"{_TIMES_THE_PEERS} times the pool's median"),
        )

    def _evidence(self, limit_us: float) -> PairEvidence:
        attempts = []
        for each in self._tries:
            shares = {lane: limit_us / it if it else 0.0 for lane, it in each.latencies_us.items()}
            misses = {lane: share for lane, share in shares.items() if share < 1}
            attempts.append(Attempt((each.pair[0], each.pair[1]), each.is_quiet, misses))
        return PairEvidence({name: frozenset(ends) for name, ends in self._ends.items()}, attempts)

    def plan(self, run: Run) -> Batch | None:
        names = taking_part(run, self._ends)
        planned = pairing.next_round(self._evidence(self._limit_us(run)[0]), names, self._rounds, racks_of(run, names))
        self._rounds += 1
        return Batch(f"RDMA latency, round {self._rounds}", _WAVE_S, [planned.at_once], planned.retests)

    def send(self, run: Run, pair: Nodes, wave: int, wave_size: int) -> None:
        for name, peer in (pair, pair[::-1]) if self._lanes(pair) else ():
            node, own, far = run.nodes[name], self._ends[name], self._ends[peer]
            # ib_write_lat writes inline, which EFA refuses.
            perftest, program = perftest_of(node), "ib_send_lat" if efa.is_on(node) else "ib_write_lat"
            sides = {
                "peer": address_of(run.nodes[peer]),
                "sends_first": name == pair[0],
                "rails": [rail_calls.rail_option(own[lane], far[lane], False, 0) for lane in self._lanes(pair)],
                "latency": True,
                "executable": perftest and beside(perftest.path, program),
            }
            rail_calls.send(run, node, sides, [run.nodes[it] for it in pair], wave, wave_size)

    def take(self, run: Run, pair: Nodes, wave: int, is_quiet: bool) -> None:
        lanes = self._lanes(pair)
        record = AttemptResult("rdma_latency", f"pairs, round {self._rounds}", list(pair), is_quiet, "us", {})
        run.measurements[self._pool].attempts.append(record)
        one, other = (
            rail_calls.result(run.nodes[name], wave, (len(lanes), 0), self._rounds, check=LATENCY) for name in pair
        )
        if not (isinstance(one, PairResult) and isinstance(other, PairResult)):
            record.problem = f"void: {one if isinstance(one, str) else other}"
            return
        ends = dict(zip(lanes, zip(one.rails, other.rails, strict=True), strict=True))
        record.figures = {lane: [_latency_us(end) for end in both] for lane, both in ends.items()}
        record.problem = next(
            (it.sent.error for both in ends.values() for it in both if it.sent and it.sent.error), None
        )
        best = {lane: min(filter(None, both), default=None) for lane, both in record.figures.items()}
        self._tries.append(_PingPong(pair, is_quiet, best, record.problem))

    def conclude(self, run: Run) -> None:
        (limit_us, origin), best, names = self._limit_us(run), self._best(), taking_part(run, self._ends)
        expected = f"at most {limit_us:.3g} us ({origin})"
        judged: dict[str, set[str]] = defaultdict(set)
        for blame in self._evidence(limit_us).blames():
            if blame.cause in LINK_CAUSES:
                near, far = (self._ends[name] for name in blame.nodes)
                rails = [(near[lane].rail.name, far[lane].rail.name) for lane in blame.rails]
                remedy = Remedy(_SHARED.kind, _SHARED.advice + paths.between(run, blame.nodes, rails))
                for name, other in (blame.nodes, blame.nodes[::-1]):
                    seen = f"{compress(blame.rails)}: over {limit_us:.3g} us with {other}, and not with others"
                    run.nodes[name].add(*[LATENCY.warned(seen, expected, remedy)] * (name in names))
            elif (name := blame.nodes[0]) in names:
                judged[name].update(blame.rails)
                self._blame(
                    run.nodes[name], blame.cause, {lane: best[name].get(lane) for lane in blame.rails}, expected
                )
        for name in names:
            good = [latency_us for lane, latency_us in best[name].items() if lane not in judged[name]]
            usual_us = self._chosen_us or self._usual_us
            if good:
                seen = f"the slowest of {len(good)} rails: {max(good):.3g} us"
                run.nodes[name].add(LATENCY.advised(max(good) <= usual_us, seen, f"at most {usual_us:g} us", _SHARED))

    def _blame(self, node: Node, cause: Cause, best: dict[str, float | None], expected: str) -> None:
        if cause is Cause.UNTESTED:
            node.not_tested[TITLE] = "no partner was left"
            return
        own = [each for each in self._tries if node.name in each.pair]
        partners = compress(name for each in own for name in each.pair if name != node.name)
        for lane, latency_us in best.items():
            rail = self._ends[node.name][lane].rail.name
            error = next((it.error for it in own if it.error), None)
            finding = _finding(cause, rail, latency_us, partners, error, expected)
            finding.remedy = efa.or_replace_instance(node, _ONE_RAIL) if finding.remedy is _ONE_RAIL else finding.remedy
            node.add(finding)


def _finding(
    cause: Cause, rail: str, latency_us: float | None, partners: str, error: str | None, expected: str
) -> Finding:
    if latency_us is None:
        remedy = Remedy("configure", "make ib_write_lat work between two nodes by hand.")
        return LATENCY.unknown(error or "ib_write_lat gave no result", remedy, component=rail)
    seen = f"{latency_us:.3g} us, with {partners}"
    if cause is Cause.UNDETERMINED:
        return LATENCY.finding("unknown", f"undetermined: {seen}", expected, UNDETERMINED_REMEDY, rail)
    return LATENCY.failed(seen, expected, _ONE_RAIL if cause is Cause.RAIL else _SHARED, component=rail)


def _latency_us(end: RailTransfers) -> float | None:
    return end.sent.latency_us if end.sent else None
