"""The checks of the soak, and what its samples, votes and sums say of each node."""

from __future__ import annotations

import math
import statistics
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ....module_utils._benchmarks.workload.results import WorkloadResult
from ..._base.clock import length
from ..._base.node_ranges import compress
from ..._model.finding import Check, Finding, Remedy
from ..._model.marks import amount
from ..._model.run import Node, Run
from ..._model.soaks import NodeSoak, PoolSoak, sampled
from .. import under_load
from ..collective.findings import FOR_FLAW
from ..collective.validity import Flaw
from ..workload import vote
from ..workload.transport import over_sockets
from .trend import COMPUTE, FABRIC, LOSS_FAILS_OVER, PARTS, STALLED_UNDER, Trend, stalls, trends

_Speeds = Mapping[Node, Mapping[str, Sequence[float]]]  # the samples of each device

ENOUGH_FABRIC = 0.9  # of the time
_NEWCOMER_S = 60  # for which other work may have shared a node before it was noticed
_check = partial(Check, reads="the soak in PyTorch", needs_load=True)
COMPLETED = _check(
    "soak.completed",
    title="The soak runs to its end",
    rule="Fails for a device that raises an error or hangs. Unknown if all end alike, cannot start or are stopped.",
)
SPEED = _check(
    "soak.speed",
    title="Each device keeps its speed",
    rule="Each fifth of the soak after the first is judged by its median. It fails under "
    f"{COMPUTE.of_peers.fails_under:.0%} of the pool's, under {COMPUTE.of_own_beside_peers.fails_under:.0%} of the "
    f"device's first fifth less what the pool has lost, or under {COMPUTE.of_own.fails_under:.0%} of its first fifth. "
    f"It also fails if stalls cost it over {LOSS_FAILS_OVER:.0%} of its work.",
)
FABRIC_HOLDS = _check(
    "soak.fabric",
    title="The fabric holds up under the soak",
    rule="Unknown for the nodes of a group whose all-reduce breaks down although none of them failed, or falls to half "
    f"of its early speed or {FABRIC.of_peers.fails_under:.0%} of the other groups'. Warns of a smaller fall, and if a "
    f"node had its group for less than {ENOUGH_FABRIC:.0%} of the time.",
)
INTERRUPTED = _check(
    "soak.unreported",
    title="No earlier soak went unreported",
    reads="/var/lib/gpu_cluster_readiness/soaks",
    rule="Warns of a soak whose run wrote no report. Its samples are drawn, and its failures count.",
)
_FADES = Remedy("reseat", "check its cooling, its heat sink and the power supplies; return it if it still fades.")
_GROUP = Remedy("rerun", "look at the error counters of these nodes' rails and of the switches, then soak again.")


def judge(
    run: Run, pool: str, soak: PoolSoak, results: Mapping[Node, WorkloadResult], groups: Sequence[Sequence[str]]
) -> None:
    """Adds all that does not depend on how a node's soak has ended.

    A node that turned busy earns no pass, but other work is no excuse for wrong bits or for what it showed before.
    """
    is_on_cpu = any(node.record.is_on_cpu for node in soak.nodes.values())
    for node, finding in vote.findings(run, pool, {node: it.ranks for node, it in results.items()}, is_on_cpu):
        node.add(*_counting([finding], results[node]))
    undisturbed = {node: _undisturbed_speeds(soak.nodes[node.name], result) for node, result in results.items()}
    speeds = _speed_trends(undisturbed, {} if is_on_cpu else _speeds_of_others(run, pool, undisturbed))
    # The ranks of a group share one figure.
    fabrics = trends({name: it for name, _device, it in soak.of("fabric_gbytes_s")}, FABRIC)
    for node, result in results.items():
        samples = soak.nodes[node.name]
        own = {
            device: (speeds[node, device], it) for device, it in undisturbed[node].items() if (node, device) in speeds
        }
        node.add(*_counting(_speed_findings(samples, own, is_on_cpu), result))
        node.add(*_with_others(node, over_sockets(node, result, is_on_cpu)))
        if result.watch and samples.record.began_at and not result.busy:
            under_load.note(node, result.watch)
    by_name = {node.name: node for node in results}
    for group in groups:
        members = {by_name[name]: results[by_name[name]] for name in group if name in by_name}
        _judge_sums(members, group)
        _judge_fabric(run, members, group, soak, {} if is_on_cpu else fabrics)
    under_load.judge([node for node, result in results.items() if not result.busy])


def _counting(findings: Iterable[Finding], result: WorkloadResult) -> list[Finding]:
    return [it for it in findings if it.is_against or not result.busy]


def _undisturbed_speeds(samples: NodeSoak, result: WorkloadResult) -> dict[str, Sequence[float]]:
    end = -math.ceil(_NEWCOMER_S / samples.record.step_s) - 1 if result.busy else None
    return {device: values[:end] for device, values in samples.of("tflops").items()}


def _speed_trends(speeds: _Speeds, others: Mapping[Node, list[float]]) -> dict[tuple[Node, str], Trend]:
    def among(nodes: Container[Node]) -> dict[tuple[Node, str], Trend]:
        series = {(node, device): it for node, own in speeds.items() if node in nodes for device, it in own.items()}
        return trends(series, COMPUTE, [speed for node, own in others.items() if node in nodes for speed in own])

    everyone = {*speeds, *others}
    # Nodes that soak despite a failure must not lower what is expected of the rest.
    sound = {node for node in everyone if not node.has_harmless_failure}
    stricter = among(sound) if sound != everyone else {}
    return among(everyone) | {key: it for key, it in stricter.items() if it.status == "fail"}


def _speeds_of_others(run: Run, pool: str, speeds: _Speeds) -> dict[Node, list[float]]:
    """Notes those of this soak for later runs. Otherwise slow nodes would pass when they soak without the rest."""
    names, others = {node.name for node in speeds}, run.whole_pool(pool)
    for node, own in speeds.items():
        if medians := [round(statistics.median(it), 1) for it in map(sampled, own.values()) if it]:
            node.measurements.figures[SPEED.id] = medians
    return {it: it.measurements.figures.get(SPEED.id, []) for it in others if it.name not in names}


def _with_others(node: Node, findings: Iterable[Finding]) -> list[Finding]:
    """These take a soak with other nodes to clear."""
    return [replace(it, test=node.under_test and replace(node.under_test, nodes=2)) for it in findings]


def _shown(trend: Trend, unit: str) -> tuple[str, str]:
    seen = f"{amount(trend.late)} {unit}, {trend.late / trend.reference:.0%} of {trend.origin}"
    when = f"in part {trend.part + 1} of {PARTS}, after {amount(trend.early)} in the first"
    return (
        f"{seen}, {when}",
        f"at least {amount(trend.share * trend.reference)} {unit} ({trend.share:.0%} of {amount(trend.reference)})",
    )


def _speed_findings(
    samples: NodeSoak, own: Mapping[str, tuple[Trend, Sequence[float]]], is_on_cpu: bool
) -> Iterator[Finding]:
    if is_on_cpu or not own:
        yield SPEED.not_applicable("it ran on CPUs" if is_on_cpu else "too few samples for a trend")
        return
    good = []
    for device, (trend, values) in own.items():
        stalled = stalls(values)
        if stalled and trend.status not in ("fail", stalled.status):
            seen = f"under {STALLED_UNDER:.0%} of its usual {amount(stalled.usual)} TFLOPS for {stalled.time_share:.0%}"
            seen += f" of the time, which cost {stalled.lost_share:.1%} of its work"
            yield SPEED.finding(stalled.status, seen, "a steady speed", _FADES, device)
        elif trend.status == "pass":
            good.append(trend)
        else:
            seen, expected = _shown(trend, "TFLOPS")
            hottest = max(sampled(samples.of("temperature_c").get(device, ())), default=None)
            yield SPEED.finding(
                trend.status, seen + (f"; up to {hottest:.0f} C" if hottest else ""), expected, _FADES, device
            )
    if good:
        seen, expected = _shown(min(good, key=lambda it: it.late / it.reference / it.share), "TFLOPS")
        yield SPEED.passed(f"the closest of {len(good)} devices to its pass mark: {seen}", expected)


def _judge_sums(members: Mapping[Node, WorkloadResult], group: Sequence[str]) -> None:
    """A wrong term spoils every rank's sum. If the vote has named a device of the group, that explains it."""
    check, expected, remedy = FOR_FLAW[Flaw.WRONG_VALUES]
    wrong = {node: sum(rank.figures.get("wrong_sums", 0) for rank in it.ranks) for node, it in members.items()}
    named = [node for node in members if any(it.check == vote.VOTE.id and it.status == "fail" for it in node.findings)]
    saw_them = [node for node, count in wrong.items() if count]
    is_explained = bool(named) and set(members) <= {*saw_them, *named}
    # Its own fault, if the others have worked as long and seen none.
    is_alone = len(saw_them) == 1 and len(members) == len(group) and not any(it.problem for it in members.values())
    for node in (it for it in saw_them if it in named or not is_explained):
        is_certain = node in named or is_alone or len(group) == 1
        seen = f"{wrong[node]:.0f} wrong values" + (
            "" if is_certain else ", not narrowed down to one node of its group"
        )
        findings = [check.finding("fail" if is_certain else "unknown", seen, expected, remedy, source=COMPLETED.reads)]
        node.add(*(_with_others(node, findings) if len(group) > 1 else findings))


def _judge_fabric(
    run: Run, members: Mapping[Node, WorkloadResult], group: Sequence[str], soak: PoolSoak, fabrics: Mapping[str, Trend]
) -> None:
    breaks = {it.generation: it for node in members for it in soak.nodes[node.name].record.breaks}
    lasted = sum(result.is_over and not (result.problem or result.busy) for result in members.values())
    # Each node that left explains one break. In a soak that was cut short, the nodes leave one after another.
    unexplained = max(breaks.values(), key=lambda it: it.at_s) if len(breaks) > len(group) - lasted else None
    for node, result in members.items():
        record, trend = soak.nodes[node.name].record, fabrics.get(node.name)
        if result.problem or result.busy:
            continue
        if unexplained:
            seen = (
                f"the all-reduce of {compress(group)} broke down after {length(unexplained.at_s)}: {unexplained.reason}"
            )
            finding = FABRIC_HOLDS.finding("unknown", seen, "no breakdown", _GROUP)
        elif trend and trend.status != "pass" and len(group) > 1:
            seen, expected = _shown(trend, "GB/s")
            status = "unknown" if trend.status == "fail" else trend.status
            finding = FABRIC_HOLDS.finding(status, f"{seen}, with {compress(group)}", expected, _GROUP)
        elif not run.has_peer(node):
            finding = FABRIC_HOLDS.not_applicable("the pool has one node")
        else:
            seen = f"loaded for {length(record.fabric_s)} of {length(record.loaded_s)}"
            again = Remedy("rerun", "soak it again together with healthy nodes, to load its rails too.")
            finding = FABRIC_HOLDS.advised(had_fabric(soak.nodes[node.name]), seen, "all the time", again)
        node.add(*_with_others(node, [finding]))


def had_fabric(samples: NodeSoak) -> bool:
    return samples.record.fabric_s >= ENOUGH_FABRIC * samples.record.loaded_s > 0
