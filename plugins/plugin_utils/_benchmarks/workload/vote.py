"""The vote against silent corruption: devices of one kind must compute the same bits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ....module_utils._benchmarks.workload.results import Ballot, RankResult
from ..._model.finding import PROBLEMS, Check, Finding, Remedy, Status
from ..._model.history import standing_failures
from ..._model.run import Node, Run
from ..._vendors.registry import vendor_of

_FEWEST_VOTERS = 3
_MOST_NAMED = 3

VOTE = Check(
    "benchmark.vote",
    title="No device computes other bits than its peers",
    reads="the hashes of products and functions of seeded inputs, in PyTorch",
    rule="Fails for a device that differs, more than once, from most of its kind or from its own first result. "
    "Unknown after a single mismatch, without a majority, and where several devices agree on another result. "
    f"Fewer than {_FEWEST_VOTERS} devices of a kind cannot vote.",
    waivable=False,
    needs_load=True,
)
_CORRUPTS = Remedy("return", "a device that miscalculates corrupts training without a sign; take it out of service.")
_ONCE = Remedy(
    "rerun", "keep jobs off it, and run readiness_benchmark_profile=burn_in to see whether it happens again."
)
_SOFTWARE = Remedy(
    "configure", "faults do not agree with each other, so compare the nodes' libraries, drivers and set-up scripts."
)
_UNSTEADY = Remedy("configure", "make this PyTorch deterministic, or use the toolkit's, and run again.")


@dataclass
class _Count:
    """Of one computation, among the devices of one kind."""

    digests: Counter[str] = field(default_factory=Counter)  # of the devices that agree with themselves
    unsteady: int = 0

    @property
    def voters(self) -> int:
        return self.digests.total() + self.unsteady


_Mismatch = tuple[Status, str, Remedy]


def findings(
    run: Run, pool: str, voters: Mapping[Node, Sequence[RankResult]], is_on_cpu: bool
) -> Iterator[tuple[Node, Finding]]:
    """The pool's other nodes vote too, with their last known results."""
    counts: dict[tuple[str, str], _Count] = defaultdict(_Count)
    names = {node.name for node in voters}
    for other in (it for it in run.whole_pool(pool) if it.name not in names):
        for kind, cases in other.measurements.ballots.items():
            for case, digests in cases.items():
                counts[kind, case].digests.update(digests)
    for node, ranks in voters.items():
        for rank in ranks:
            for case, ballot in rank.ballots.items():
                count = counts[_kind(node, rank), case]
                count.unsteady += bool(ballot.deviations)
                count.digests.update([] if ballot.deviations else [ballot.digest])
    for node, ranks in voters.items():
        must_repeat = is_on_cpu or vendor_of(node).repeats_bits
        for finding in _of_node(node, [it for it in ranks if it.ballots], counts, must_repeat):
            if finding.status == "not_applicable" and _failed_without_a_vote(run, pool, node):
                finding = VOTE.passed(f"no mismatch seen this time, though {finding.observed}", "the same bits")
            yield node, finding


def _failed_without_a_vote(run: Run, pool: str, node: Node) -> bool:
    """In a pool that can never vote, a clean repeat is all that could clear such a failure."""
    if not any(it.check == VOTE.id for it in standing_failures(run, node)):
        return False
    return sum(len(it.facts.gpu.devices) for it in run.whole_pool(pool) if it.inspected) < _FEWEST_VOTERS


def remember(node: Node, ranks: Sequence[RankResult]) -> None:
    """Keep the node's results for later votes."""
    ballots: dict[str, dict[str, dict[str, int]]] = {}
    for rank in ranks:
        for case, ballot in rank.ballots.items():
            digests = ballots.setdefault(_kind(node, rank), {}).setdefault(case, {})
            digests.update({} if ballot.deviations else {ballot.digest: digests.get(ballot.digest, 0) + 1})
    node.measurements.ballots = ballots or node.measurements.ballots


def _kind(node: Node, rank: RankResult) -> str:
    return f"{rank.kind}, driver {node.facts.gpu.driver_version}"


def _of_node(
    node: Node, ranks: list[RankResult], counts: Mapping[tuple[str, str], _Count], must_repeat: bool
) -> Iterator[Finding]:
    clean: list[tuple[RankResult, int]] = []  # with the number of devices that it was compared among
    for rank in ranks:
        own = {case: counts[_kind(node, rank), case] for case in rank.ballots}
        seen = {case: it for case in own if (it := _mismatch(rank.ballots[case], own[case], must_repeat))}
        if seen:
            status, how, remedy = min(seen.values(), key=lambda it: PROBLEMS.index(it[0]))
            cases = [case for case, it in seen.items() if it[0] == status]
            more = f" and {len(cases) - _MOST_NAMED} more" if len(cases) > _MOST_NAMED else ""
            yield VOTE.finding(
                status, f"{how}: {', '.join(cases[:_MOST_NAMED])}{more}", "the same bits", remedy, rank.device
            )
        else:
            clean.append((rank, min(count.voters for count in own.values())))
    if clean and len(clean) == len(ranks):
        voters = min(count for _rank, count in clean)
        results = sum(ballot.rounds for rank, _count in clean for ballot in rank.ballots.values())
        if voters < _FEWEST_VOTERS:
            yield VOTE.not_applicable(
                f"a vote takes {_FEWEST_VOTERS} devices of one model and library version, and there are {voters}"
            )
        else:
            yield VOTE.passed(f"no mismatch seen in {results} results, among {voters} devices", "the same bits")


def _mismatch(ballot: Ballot, count: _Count, must_repeat: bool) -> _Mismatch | None:
    if 2 * count.unsteady > count.voters:
        if not ballot.deviations:
            return None
        is_excused = not must_repeat and count.voters >= _FEWEST_VOTERS
        return "warn" if is_excused else "unknown", "like most of its kind, it does not repeat its result", _UNSTEADY
    if ballot.deviations > 1:
        return "fail", "it differed from its own first result, and did so again", _CORRUPTS
    if ballot.deviations:
        return "unknown", "it differed from its own first result once", _ONCE
    alike, most = count.digests[ballot.digest], max(count.digests.values())
    if 2 * alike > count.digests.total():
        return None
    if count.voters < _FEWEST_VOTERS or (2 * most <= count.digests.total() and (alike > 1 or most == 1)):
        return "unknown", f"the {count.digests.total()} devices of its kind have no majority", _SOFTWARE
    if alike > 1:
        return "unknown", f"{alike} devices agree on other bits than {most} others", _SOFTWARE
    if ballot.rounds < 2:
        return "unknown", f"it gave other bits than {most} devices, once", _ONCE
    return "fail", f"it gave other bits than {most} devices, each time", _CORRUPTS
