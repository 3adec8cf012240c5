"""What the two pair tests, of rails and of collectives, have in common."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

from .._base.node_ranges import compress
from .._fabric import paths
from .._model.finding import Check, Finding, LoadTest, Remedy
from .._model.history import standing_failures
from .._model.run import Run
from . import pairing
from .blame import Blame, Cause, Pair, PairEvidence, pair_of
from .load_test import taking_part
from .schedule import Batch

PATH = Check(
    "benchmark.path",
    title="The fabric between healthy nodes is sound",
    reads="pair tests, repeated with other partners and on a quiet fabric",
    rule="Names two nodes that are good with other partners but not with each other. A slow path warns, and one that "
    "carries nothing fails. One that holds back the pool's collective is unknown. Also warns about a miss that went "
    "away on a quiet fabric or did not come back.",
    needs_load=True,
)
FABRIC_REMEDY = Remedy(
    "configure",
    "no pair reaches the pass mark, even with few running, so look for what all share: switch port speeds, MTU, "
    "the RoCE traffic class and PFC, the InfiniBand partition (NCCL_IB_PKEY), the firewall, or PCIe settings. "
    "If the fabric is built so, set readiness_pass_marks.",
)
UNDETERMINED_REMEDY = Remedy("rerun", "either end or the path may be at fault; run again with two more healthy nodes.")
UNTESTED_REMEDY = Remedy("rerun", "run again when the pool's other nodes can take part.")

_ABOUT_LINKS = {
    Cause.PATH: (
        "both are good with other partners",
        "check the switches, uplinks, routing and MTU between {ends}. Neither node needs repair.",
    ),
    Cause.CONGESTION: (
        "fine on a quiet fabric",
        "the fabric between {ends} is oversubscribed, or routes flows onto one uplink. Neither node needs repair.",
    ),
    Cause.UNSTEADY: (
        "both ends passed at other times",
        "watch the ports between {ends}, and run again with readiness_benchmark_profile=burn_in.",
    ),
}
LINK_CAUSES = frozenset(_ABOUT_LINKS)


def racks_of(run: Run, names: Iterable[str]) -> dict[str, str]:
    nodes = (run.nodes[name] for name in names)
    return {node.name: rack for node in nodes if (rack := node.options.rack or node.cabling.leaf_group)}


def next_batch(run: Run, evidence: PairEvidence, rounds_done: int, test: str, wave_s: float) -> Batch | None:
    names = taking_part(run, evidence.rails_of)
    repeats = pairing.disjoint(pair for pair in _failed_paths(run, names) if not evidence.have_met(*pair))
    repeats = repeats if rounds_done < pairing.MAX_ROUNDS else []
    free = [name for name in names if not any(name in pair for pair in repeats)]
    planned = pairing.next_round(evidence, free, rounds_done, racks_of(run, free))
    planned.at_once += repeats
    kinds = ["across racks"] if planned.at_once and rounds_done else []
    kinds += ["retests on a quiet fabric"] if planned.retests else []
    title = f"{test}, round {rounds_done + 1} of at most {pairing.MAX_ROUNDS}"
    title += f" ({' and '.join(kinds)})" if kinds else ""
    return Batch(title, wave_s, [planned.at_once], planned.retests) if planned else None


def _paths_among(names: Sequence[str], findings_of: Callable[[str], Iterable[Finding]]) -> list[Pair]:
    members = set(names)
    ends = ((name, it.component) for name in names for it in findings_of(name) if it.check == PATH.id)
    return sorted({pair_of(name, other) for name, other in ends if other in members})


def _failed_paths(run: Run, names: list[str]) -> list[Pair]:
    """The paths between two of the nodes that failed in an earlier run."""
    return _paths_among(names, lambda name: standing_failures(run, run.nodes[name]))


def slow_paths(run: Run, group: Sequence[str]) -> list[Pair]:
    """The paths within a group that have a problem in this run."""
    return _paths_among(group, lambda name: (it for it in run.nodes[name].findings if it.is_problem))


def confirm_paths(run: Run, evidence: PairEvidence, test: LoadTest, in_doubt: Container[Pair] = ()) -> None:
    """Give a pass to each path that failed earlier and has now passed between the same two nodes."""
    for pair in _failed_paths(run, list(evidence.rails_of)):
        if pair not in in_doubt and evidence.have_met(*pair) and not any(it.misses for it in evidence.history[pair]):
            for name, other in (pair, pair[::-1]):
                run.nodes[name].add(replace(PATH.passed("passes again", "a pass", component=other), test=test))


def report_link(
    run: Run,
    blame: Blame,
    blames: list[Blame],
    seen: str,
    expected: str,
    is_broken: bool,
    rails: list[tuple[str, str]] | None = None,
) -> None:
    """The same finding on both ends, whose component is the other end. `rails` are the ones that were slow."""
    remark, advice = _ABOUT_LINKS[blame.cause]
    remedy = Remedy("configure", advice.format(ends=_ends(run, blame, blames)) + paths.between(run, blame.nodes, rails))
    finding = PATH.failed if is_broken and blame.cause is Cause.PATH else PATH.warned
    for name, other in (blame.nodes, blame.nodes[::-1]):
        run.nodes[name].add(finding(f"{seen}; {remark}", expected, remedy, component=other))


def _ends(run: Run, blame: Blame, blames: list[Blame]) -> str:
    """Names a rack in place of the nodes where every such path, and more than one, leaves that rack."""
    alike = [set(racks_of(run, other.nodes).values()) for other in blames if other.cause is blame.cause]
    crossings = Counter(rack for racks in alike if len(racks) == 2 for rack in racks)
    shared = [rack for rack, count in crossings.items() if count == len(alike) > 1]
    kind = "rack" if any(run.nodes[name].options.rack for name in blame.nodes) else "leaf group"
    if len(shared) == 1:
        return f"{kind} {shared[0]} and the others"
    return f"{kind}s {' and '.join(sorted(shared))}" if shared else compress(blame.nodes)
