"""Stages of the role `benchmark_rdma`."""

from __future__ import annotations

from .._benchmarks.participation import note_absent, takes_part, without_partner
from .._benchmarks.rail_findings import BANDWIDTH
from .._benchmarks.rail_pairs import RailPairs
from .._benchmarks.schedule import Schedule
from .._benchmarks.tools import rail_obstacle, rail_test_applies
from .._busy import keep_load_off_slurm_nodes
from .._model import Decision, Node, Run

_NAME = "rdma"


def begin(run: Run) -> Decision:
    steps: dict[str, list[RailPairs]] = {}
    if not run.check_mode:
        run.benchmarks_asked.add(_NAME)
        keep_load_off_slurm_nodes(run)
        for pool, nodes in run.pools.items():
            testable = _testable(run, nodes)
            steps[pool] = [RailPairs(pool, testable)] if testable else []
    run.data[_NAME] = Schedule(steps)
    return next_round(run)


def next_round(run: Run) -> Decision:
    schedule: Schedule[RailPairs] = run.data[_NAME]
    for number, wave in enumerate(schedule.waves):
        for booking in wave:
            booking.step.take(run, booking.nodes, number, booking.is_quiet)
    decision = schedule.next_round(run)
    for number, wave in enumerate(schedule.waves):
        for booking in wave:
            booking.step.order(run, booking.nodes, number, 2 * len(wave))
    return decision


def _testable(run: Run, pool: list[Node]) -> list[Node]:
    """The nodes that can be paired. The others get their finding, unless an earlier one explains their absence."""
    note_absent(pool, "RDMA bandwidth")
    testable = []
    for node in filter(takes_part, pool):
        if not rail_test_applies(node):
            node.add(BANDWIDTH.not_applicable("the node has no InfiniBand or RoCE rails"))
            node.benchmarks_settled.add(_NAME)
        elif len(pool) == 1 or not rail_obstacle(node):
            testable.append(node)
    if len(testable) != 1:
        return testable
    testable[0].add(without_partner(BANDWIDTH, run, testable[0]))
    testable[0].benchmarks_settled.add(_NAME)
    return []
