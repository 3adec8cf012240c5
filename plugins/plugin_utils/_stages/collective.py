"""Stages of the role `benchmark_collective`."""

from __future__ import annotations

from collections.abc import Callable

from .._benchmarks.collective_findings import IN_POOL, WITHIN_NODE
from .._benchmarks.collective_steps import CollectiveStep, InPairs, InTeamImage, WholePool, WithinNodes
from .._benchmarks.participation import note_absent, takes_part, without_partner
from .._benchmarks.profiles import profile_of
from .._benchmarks.schedule import Booking, Schedule
from .._benchmarks.tools import collective_obstacle
from .._busy import keep_load_off_slurm_nodes
from .._launch import choice, rounds
from .._model import Decision, Node, Run

_NAME = "collective"
_RUNNING = "collective_wave"


def begin_within_nodes(run: Run) -> Decision:
    return _begin(run, _steps_within_nodes)


def begin_across_nodes(run: Run) -> Decision:
    return _begin(run, _steps_across_nodes)


def start_wave(run: Run, wave: int) -> Decision:
    _take_results(run)
    bookings = run.data[_RUNNING] = _schedule(run).waves[wave]
    rounds.request(run, [booking.step.request(booking.nodes) for booking in bookings])
    return Decision()


def next_round(run: Run) -> Decision:
    _take_results(run)
    return _schedule(run).next_round(run)


def _schedule(run: Run) -> Schedule[CollectiveStep]:
    schedule: Schedule[CollectiveStep] = run.data[_NAME]
    return schedule


def _take_results(run: Run) -> None:
    bookings: list[Booking[CollectiveStep]] = run.data.pop(_RUNNING, [])
    for booking, result in zip(bookings, rounds.take_results(run), strict=True):
        booking.step.take(run, result, booking.is_quiet)


def _begin(run: Run, steps_for: Callable[[Run, str, list[Node]], list[CollectiveStep]]) -> Decision:
    steps = {}
    if not run.check_mode:
        run.benchmarks_asked.add(_NAME)
        keep_load_off_slurm_nodes(run)
        steps = {pool: steps_for(run, pool, nodes) for pool, nodes in run.pools.items()}
    run.data[_NAME] = Schedule(steps)
    return next_round(run)


def _able(pool: list[Node], group: bool) -> list[Node]:
    return [node for node in pool if takes_part(node) and not collective_obstacle(node, group)]


def _steps_within_nodes(_run: Run, pool: str, members: list[Node]) -> list[CollectiveStep]:
    note_absent(members, "collective within the node")
    nodes = []
    for node in _able(members, group=False):
        if len(node.facts.gpu.devices) > 1:
            nodes.append(node)
        else:
            node.add(WITHIN_NODE.not_applicable("the node has one accelerator"))
    return [WithinNodes(pool, nodes)] if nodes else []


def _steps_across_nodes(run: Run, pool: str, members: list[Node]) -> list[CollectiveStep]:
    note_absent(members, "collectives across nodes")
    nodes = _able(members, group=len(members) > 1)
    if not nodes:
        return []
    profile = profile_of(nodes[0].variables)
    steps: list[CollectiveStep] = [WholePool(pool, nodes, collective) for collective in profile.collectives]
    if profile.soak_s:
        steps.append(WholePool(pool, nodes, "all_reduce", profile.soak_s))
    if len(nodes) > 1:
        if nodes[0].variables["readiness_framework_image"] and choice.choose(nodes)[0] != choice.TORCH:
            steps.append(InTeamImage(pool, nodes))
        return [InPairs(pool, nodes), *steps] if profile.pair_collectives else steps
    _settle_alone(run, pool, nodes[0])
    # The all-reduce within the node has run already; the other collectives and the soak still can.
    return steps[1:] if len(nodes[0].facts.gpu.devices) > 1 else []


def _settle_alone(run: Run, pool: str, node: Node) -> None:
    if any(earlier.pool == pool for earlier in run.earlier_nodes.values()):
        node.add(IN_POOL.not_applicable("only this node of the pool is being checked again"))
    else:
        node.add(without_partner(IN_POOL, run, node))
    node.benchmarks_settled.add(_NAME)
