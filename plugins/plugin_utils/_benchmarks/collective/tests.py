"""The collective steps of the ladder: within each node, in pairs, and over a whole pool."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import replace

from ..._base.node_ranges import compress
from ..._model import software
from ..._model.evidence import proofs
from ..._model.finding import Check, Finding, LoadTest, Remedy
from ..._model.marks import Standard, far_below
from ..._model.measurements import AttemptResult, kind
from ..._model.run import Node, Run
from ..._model.standing import effort_to_repeat
from ..._vendors.interface import MarkConditions
from ..._vendors.registry import vendor_of
from .. import loaded, pair_rounds, under_load
from ..blame import Attempt, Blame, Cause, Pair, PairEvidence, ordered
from ..launch.choice import TORCH
from ..launch.environment import suite_of
from ..launch.requests import LaunchRequest, LaunchResult
from ..load_test import could_not_run, set_aside, takes_part, taking_part, went_down
from ..profiles import profile_of
from ..rdma.lanes import most_gbits_s
from ..related_warnings import related
from ..schedule import Batch, PoolTest
from . import findings
from .bisection import Narrowing, Nodes, Trial, narrow
from .collective_marks import group_mark, node_mark, uses_accelerators
from .findings import CollectiveOutcome
from .validity import Flaw, examine

_HALVINGS = 7  # from the largest message to the smallest
# On a slower bus 1 GiB reaches the peak as well, and 8 GiB would take minutes.
_FAST_GBYTES_S = 50
_BYTES_WHEN_SLOW = 1 << 30
_SHORT_BYTES = 64 << 20
_RING = "ring"
_MOST_POOL_RUNS = 3
_SOAK_WHILE_NARROWING_S = 120
# Up to this many ranks, a large message loses little to latency, and a pool should be nearly as fast as its pairs.
_RANKS_LIKE_A_PAIR = 512
_SHARE_OF_PAIRS = 0.7


class CollectiveTest(PoolTest):
    check: Check

    def __init__(self, run: Run, pool: str, nodes: list[Node], test: str) -> None:
        self._pool = pool
        self._names = [node.name for node in nodes]
        self._label = ""
        self._outcomes: list[CollectiveOutcome] = []
        self._new_software: dict[str, dict[str, str]] = {}
        self._below_peers_percent = nodes[0].options.pass_marks.below_peers_percent
        profile, ring = profile_of(nodes[0].options), vendor_of(nodes[0]).ring_gbytes_s(nodes[0])
        max_bytes = min(profile.max_bytes, _BYTES_WHEN_SLOW) if ring and ring < _FAST_GBYTES_S else profile.max_bytes
        max_bytes = min(vendor_of(node).largest_message(node, max_bytes) for node in nodes)
        min_bytes = max_bytes >> _HALVINGS if max_bytes % (1 << _HALVINGS) == 0 and max_bytes >= 1 << 20 else max_bytes
        # A wrong value that took many passes to show is looked for as hard again.
        passes = max(profile.check_iterations, 0 if test == proofs.SOAK else effort_to_repeat(run, nodes, test))
        self._template = LaunchRequest([], "all_reduce", min_bytes, max_bytes, profile.iterations, passes)
        # A collective between CPUs clears nothing that the accelerators have failed.
        self.test = LoadTest(test, passes if uses_accelerators(nodes[0]) else 0)

    def request(self, nodes: Nodes) -> LaunchRequest:
        return replace(self._template, nodes=list(nodes))

    def take(self, run: Run, result: LaunchResult, is_quiet: bool) -> None:
        names, collective = result.request.nodes, result.request.collective
        nodes = [run.nodes[name] for name in names]
        has_rails = all(node.networks.rails and uses_accelerators(node) for node in nodes)
        logs_rails = has_rails and suite_of(nodes[0]).log_file_variable is not None
        proof = examine(result, logs_rails, self._wire_gbytes_s(nodes))
        outcome = CollectiveOutcome(result, proof, self.test)
        record = AttemptResult(collective, self._label, names, is_quiet, "GB/s", {collective: [*proof.figures]})
        run.measurements[self._pool].attempts.append(record)
        record.problem = f"void: {result.reason}" if result.faults else (proof.defect and proof.defect.seen) or None
        for name, watch in result.watch.items():
            under_load.note(run.nodes[name], watch)
        for node in nodes:
            news = software.note(node, loaded.in_collective(result, node.name))
            self._new_software.setdefault(node.name, {}).update(news)
        culprits = self._remove_culprits(run, outcome)
        if not culprits or outcome.flaw is Flaw.WRONG_VALUES:
            self._outcomes.append(outcome)
            self._absorb(outcome, is_quiet)

    def _remove_culprits(self, run: Run, outcome: CollectiveOutcome) -> bool:
        """Deal with nodes that spoilt a run beyond doubt. The run then says nothing about the others."""
        for name, (problem, reason) in outcome.result.faults.items():
            if problem == "unreachable":
                went_down(run.nodes[name], reason, f"the collective {self._label}")
            elif problem != "busy":
                could_not_run(run.nodes[name], self.check, reason)
        named = outcome.proof.defect.nodes if outcome.proof.defect and not outcome.result.faults else ()
        for node in (run.nodes[name] for name in named):
            set_aside(node, outcome.finding(self.check, node, Standard(None), pair_rounds.FABRIC_REMEDY))
        # A waived defect is no reason to run again.
        return bool(outcome.result.faults) or not all(takes_part(run.nodes[name]) for name in named)

    def _wire_gbytes_s(self, nodes: list[Node]) -> float | None:
        return None

    def _absorb(self, outcome: CollectiveOutcome, is_quiet: bool) -> None:
        """Note an outcome that counts."""

    def _peer_figures(self, run: Run, measured: dict[str, float]) -> list[float]:
        figures = {run.nodes[name]: [figure] for name, figure in measured.items() if figure}
        if not uses_accelerators(run.nodes[self._names[0]]):
            return [figure for (figure,) in figures.values()]
        return run.peer_figures(self._pool, kind(self.test.name, self._template.max_bytes), figures)

    def _finish(self, run: Run) -> None:
        findings.account_for_wrong_values(run, self._outcomes)
        under_load.judge([run.nodes[name] for name in self._names])
        for name, versions in self._new_software.items():
            loaded.judge_age(run.nodes[name], versions)
        if any(self._new_software.values()):
            loaded.compare(run)


class WithinNodes(CollectiveTest):
    check = findings.WITHIN_NODE

    def __init__(self, run: Run, pool: str, nodes: list[Node]) -> None:
        super().__init__(run, pool, nodes, proofs.NODE_COLLECTIVE)

    def plan(self, run: Run) -> Batch | None:
        if self._label:
            return None
        self._label = "within nodes"
        groups = [(name,) for name in self._names]
        return Batch("All-reduce within each node", self.request(groups[0]).expected_s, [groups])

    def conclude(self, run: Run) -> None:
        peers = self._peer_figures(run, {outcome.nodes[0]: outcome.figure for outcome in self._outcomes})
        floor = far_below(peers, self._below_peers_percent)
        whole = (outcome for outcome in self._outcomes if not outcome.flaw)
        logs = {run.nodes[it.nodes[0]]: loaded.log_of(it.result, it.nodes[0]) for it in whole}
        reductions = vendor_of(run.nodes[self._names[0]]).judge_reduction(run, self._pool, logs)
        for outcome in self._outcomes:
            node = run.nodes[outcome.nodes[0]]
            largest = outcome.proof.curve[-1][0] if outcome.proof.curve else 0
            reduction = reductions.get(node)
            workload = MarkConditions(largest, reduction is None or reduction.status in ("pass", "fail"))
            standard = Standard(node_mark(node, workload), floor)
            advice = "look for a slow accelerator or link: the matrix products, clocks, temperatures and link errors."
            remedy = Remedy("reseat", advice + related(node))
            if reduction:
                node.add(reduction)
                remedy = reduction.remedy if reduction.status == "fail" and reduction.remedy else remedy
            _add(node, outcome.finding(self.check, node, standard, remedy))
            node.measurements.collectives.append(outcome.as_measurement(standard, "all_reduce"))
        self._finish(run)


class InPairs(CollectiveTest):
    """Forces the ring algorithm, since between two nodes a tree can report twice the network's rate."""

    check = findings.IN_PAIRS

    def __init__(self, run: Run, pool: str, nodes: list[Node]) -> None:
        super().__init__(run, pool, nodes, proofs.PAIR_COLLECTIVE)
        self._template.algorithm = "Ring"
        self._mark = group_mark(nodes, "all_reduce", "pair_gbytes_s")
        self._quiet: list[bool] = []
        self._rounds = 0

    def _wire_gbytes_s(self, nodes: list[Node]) -> float | None:
        is_flat = vendor_of(nodes[0]).ring_is_flat and uses_accelerators(nodes[0])
        return min(map(most_gbits_s, nodes)) / 8 if is_flat else None

    def _absorb(self, outcome: CollectiveOutcome, is_quiet: bool) -> None:
        self._quiet.append(is_quiet)

    def _by_node(self) -> dict[str, list[CollectiveOutcome]]:
        """Each node's outcomes, the best last."""
        outcomes: dict[str, list[CollectiveOutcome]] = {}
        for outcome in sorted(self._outcomes, key=lambda each: each.figure):
            for name in outcome.nodes:
                outcomes.setdefault(name, []).append(outcome)
        return outcomes

    def _best_figures(self, run: Run) -> list[float]:
        best = {name: outcomes[-1].figure for name, outcomes in self._by_node().items()}
        return self._peer_figures(run, best)

    def _standard(self, run: Run) -> Standard:
        return Standard(self._mark, far_below(self._best_figures(run), self._below_peers_percent))

    def _evidence(self, standard: Standard) -> PairEvidence:
        attempts = []
        for outcome, is_quiet in zip(self._outcomes, self._quiet, strict=True):
            share = outcome.figure and outcome.figure / (standard.fails_below or outcome.figure)
            attempts.append(
                Attempt((outcome.nodes[0], outcome.nodes[1]), is_quiet, {_RING: share} if share < 1 else {})
            )
        return PairEvidence(dict.fromkeys(self._names, frozenset({_RING})), attempts)

    def plan(self, run: Run) -> Batch | None:
        evidence, wave_s = self._evidence(self._standard(run)), self.request(("", "")).expected_s
        batch = pair_rounds.next_batch(run, evidence, self._rounds, "Ring all-reduce in pairs", wave_s)
        self._rounds += 1
        self._label = f"pairs, round {self._rounds}"
        return batch

    def conclude(self, run: Run) -> None:
        standard, by_node = self._standard(run), self._by_node()
        evidence = self._evidence(standard)
        blames = evidence.blames()
        in_doubt = {ordered(*each.nodes) for each in self._outcomes if standard.status(each.figure) == "unknown"}
        pair_rounds.confirm_paths(run, evidence, self.test, in_doubt)
        at_ends = {blame.nodes[0]: blame for blame in blames if blame.cause not in pair_rounds.LINK_CAUSES}
        for name in taking_part(run, self._names):
            node = run.nodes[name]
            _add(node, self._finding(node, at_ends.get(name), by_node.get(name, []), standard))
        for blame in (blame for blame in blames if blame.cause in pair_rounds.LINK_CAUSES):
            worst = next(each for each in by_node[blame.nodes[0]] if blame.nodes[1] in each.nodes)
            seen = f"ring all-reduce: {worst.shown(standard)}"
            pair_rounds.report_link(run, blame, blames, seen, standard.expectation(worst.figure), not worst.figure)
        run.measurements[self._pool].pair_gbytes_s = self._best_figures(run)
        self._finish(run)

    def _finding(
        self, node: Node, blame: Blame | None, outcomes: list[CollectiveOutcome], standard: Standard
    ) -> Finding:
        if not outcomes:
            return self.check.unknown("no partner was left", pair_rounds.UNTESTED_REMEDY)
        best = outcomes[-1]
        partners = compress(
            name for each in (outcomes if blame else [best]) for name in each.nodes if name != node.name
        )
        advice = "the rails pass one by one, so check GPUDirect, ACS and the adapter that NCCL chose for each GPU."
        remedy = Remedy("configure", advice + related(node))
        if blame and blame.cause is Cause.FABRIC:
            return best.finding(self.check, node, standard, pair_rounds.FABRIC_REMEDY, "; no pair does better")
        if blame and blame.cause is Cause.UNDETERMINED and best.flaw not in (Flaw.NOT_STARTED, Flaw.COMMUNICATOR):
            seen, remedy = f"undetermined: {best.shown(standard)}, with {partners}", pair_rounds.UNDETERMINED_REMEDY
            return self.check.finding("unknown", seen, standard.expectation(), remedy, source=best.result.command)
        return best.finding(self.check, node, standard, remedy, f", with {partners}")


class WholePool(CollectiveTest):
    """One communicator over all nodes that are left. After a failure it bisects, and runs the rest again."""

    check = findings.IN_POOL

    def __init__(self, run: Run, pool: str, nodes: list[Node], test: str) -> None:
        """`test` is the collective, unless a subclass gives it another name."""
        super().__init__(run, pool, nodes, test)
        self._template = replace(self._template, collective=test)
        self._name = test
        self._left_out: set[str] = set()
        self._pool_runs = 0
        self._whole: CollectiveOutcome | None = None
        self._planned: dict[Nodes, Trial] = {}
        self._trials: dict[Trial, CollectiveOutcome] = {}
        self._has_verdict = False
        self._needs_partner = len(nodes) > 1

    def request(self, nodes: Nodes) -> LaunchRequest:
        request = super().request(nodes)
        if self._planned:
            request.duration_s = min(request.duration_s, _SOAK_WHILE_NARROWING_S)
            # Between two nodes a tree would hide a slow network.
            request.algorithm = "Ring" if len(nodes) == 2 and request.collective == "all_reduce" else None
        return request

    def _absorb(self, outcome: CollectiveOutcome, is_quiet: bool) -> None:
        if self._planned:
            self._trials[self._planned[tuple(outcome.nodes)]] = outcome
        else:
            self._whole = outcome

    def _available(self, run: Run) -> list[str]:
        return [name for name in taking_part(run, self._names) if name not in self._left_out]

    def _standard(self, run: Run, outcome: CollectiveOutcome) -> Standard:
        nodes, collective = [run.nodes[name] for name in outcome.nodes], self._template.collective
        pairs = run.measurements[self._pool].pair_gbytes_s
        is_like_pairs = pairs and collective == "all_reduce" and outcome.result.expected_ranks <= _RANKS_LIKE_A_PAIR
        # Between CPUs the figure depends on the hosts' load and on a network that all share, not on a node's own rails.
        floor = _SHARE_OF_PAIRS * statistics.median(pairs) if is_like_pairs and uses_accelerators(nodes[0]) else 0.0
        return Standard(group_mark(nodes, collective, "pool_gbytes_s"), floor)

    def _passes(self, run: Run, outcome: CollectiveOutcome) -> bool:
        """A figure that only casts doubt on a derived mark is worth narrowing down once a slow path may explain it."""
        status = self._standard(run, outcome).status(outcome.figure)
        return status != "fail" and not (status == "unknown" and pair_rounds.slow_paths(run, outcome.nodes))

    def plan(self, run: Run) -> Batch | None:
        whole = self._whole
        if whole and not self._passes(run, whole) and whole.flaw is not Flaw.NOT_STARTED:
            passed = {trial: self._passes(run, outcome) for trial, outcome in self._trials.items()}
            narrowing = narrow(tuple(whole.nodes), passed, self._available(run))
            if narrowing.trials:
                self._planned = {trial.members: trial for trial in narrowing.trials}
                return self._batch("bisection", f"Narrowing down the failed {self._name}", list(self._planned))
            self._blame(run, whole, narrowing)
        elif whole:
            self._report(run, whole, whole.nodes)
        self._whole, self._planned, self._trials = None, {}, {}
        members = tuple(self._available(run))
        if self._has_verdict or self._pool_runs == _MOST_POOL_RUNS or len(members) <= self._needs_partner:
            return None
        self._pool_runs += 1
        return self._batch("whole pool", f"{self._name.capitalize()} {_over(members)}", [members])

    def _batch(self, label: str, title: str, groups: list[Nodes]) -> Batch:
        self._label = f"soak, {label}" if self._template.duration_s else label
        return Batch(title.replace("_", "-"), self.request(groups[0]).expected_s, [groups])

    def _report(self, run: Run, outcome: CollectiveOutcome, names: list[str], context: str = "") -> None:
        """The pool's verdict."""
        self._has_verdict = True
        standard = self._standard(run, outcome)
        run.measurements[self._pool].collectives.append(outcome.as_measurement(standard, self._name))
        advice = "no single node explains it; check the spine's uplinks, routing and congestion control."
        context = f", {_over(outcome.nodes)}{context}"
        for node in (run.nodes[name] for name in names):
            _add(node, outcome.finding(self.check, node, standard, Remedy("configure", advice), context, self._name))
            if self._name == "all_reduce" and not outcome.flaw:
                node.add(*findings.network_findings(node, outcome))

    def _blame(self, run: Run, whole: CollectiveOutcome, narrowing: Narrowing) -> None:
        failed = {trial.suspects: outcome for trial, outcome in self._trials.items() if not self._passes(run, outcome)}
        for name in narrowing.culprits:
            node, outcome = run.nodes[name], failed.get((name,), whole)
            advice = "the node holds back the groups that it is in; check its rails' errors and its clocks."
            remedy, context = Remedy("reseat", advice + related(node)), ", in a group whose other nodes are good"
            _add(node, outcome.finding(self.check, node, self._standard(run, outcome), remedy, context, self._name))
        for group in narrowing.groups:
            outcome = failed.get(group, whole)
            # A path that the pairs found slow explains more than all the nodes around it do.
            paths = pair_rounds.slow_paths(run, group) if outcome.flaw is None else []
            ends = tuple(name for name in group if any(name in path for path in paths))
            if outcome.flaw is Flaw.WRONG_VALUES:
                findings.account_for_wrong_values(run, [outcome])
            elif ends or outcome is not whole:
                self._report_group(run, ends or group, paths, outcome)
            elif len(self._available(run)) == len(group):
                self._report(run, whole, whole.nodes, "; not narrowed down to a node")
            if ends or len(group) < len(whole.nodes):
                self._left_out.update(ends or group)
        self._left_out.update(narrowing.culprits)
        self._report_last_node(run)

    def _report_last_node(self, run: Run) -> None:
        """With nobody left to run with, it keeps what it proved on the way. A soak was only brief then."""
        left = self._available(run)
        if len(left) == 1 and not (self._has_verdict or self._template.duration_s):
            passes = [it for it in self._trials.values() if left[0] in it.nodes and self._passes(run, it)]
            if passes:
                self._report(run, min(passes, key=lambda each: each.figure), left)

    def _report_group(self, run: Run, group: Nodes, paths: list[Pair], outcome: CollectiveOutcome) -> None:
        standard = self._standard(run, outcome)
        seen = f"undetermined: {outcome.shown(standard)} whenever {compress(group)} run together"
        remedy = Remedy("configure", f"check the switches between {compress(group)}; no single node explains it.")
        expected, source = standard.expectation(outcome.figure), outcome.result.command
        # Stated of the path, so that a pass with some other partner clears neither end.
        for path in [(group[0], group[1])] if len(group) == 2 else paths:
            for name, other in (path, path[::-1]):
                finding = pair_rounds.PATH.finding("unknown", seen, expected, remedy, other, source)
                set_aside(run.nodes[name], replace(finding, test=LoadTest(proofs.PAIR_COLLECTIVE)))
        if len(outcome.nodes) == 2 and self._name == proofs.POOL_COLLECTIVE:
            return  # The run was just that ring of two.
        for name in group:
            finding = self.check.finding("unknown", seen, expected, remedy, self._name, source)
            set_aside(run.nodes[name], replace(finding, test=replace(self.test, nodes=len(outcome.nodes))))

    def conclude(self, run: Run) -> None:
        self._finish(run)
        for node in (run.nodes[name] for name in self._available(run)):
            if not self._has_verdict:
                reason = "too few nodes were left" if self._pool_runs < _MOST_POOL_RUNS else "each run lost a node"
                _add(node, self.check.unknown(reason, pair_rounds.UNTESTED_REMEDY, component=self._name))


class Soak(WholePool):
    def __init__(self, run: Run, pool: str, nodes: list[Node], duration_s: int) -> None:
        super().__init__(run, pool, nodes, proofs.SOAK)
        self._template = replace(self._template, collective="all_reduce", duration_s=duration_s)
        self.test = replace(self.test, effort=duration_s)


class InTeamImage(WholePool):
    """A short run in the training team's own image, which proves its transport and values but not its speed."""

    def __init__(self, run: Run, pool: str, nodes: list[Node]) -> None:
        super().__init__(run, pool, nodes, proofs.TEAM_IMAGE)
        self._template = replace(
            self._template, collective="all_reduce", min_bytes=_SHORT_BYTES, max_bytes=_SHORT_BYTES, launcher=TORCH
        )

    def _standard(self, run: Run, outcome: CollectiveOutcome) -> Standard:
        return Standard(None)


def _over(nodes: Sequence[str]) -> str:
    return f"over {len(nodes)} nodes" if len(nodes) > 1 else "within the node"


def _add(node: Node, finding: Finding) -> None:
    """A node that is only short of a doubtful mark spoils nothing for the others, and goes on."""
    if finding.status == "unknown" and not proofs.has_figure(finding):
        set_aside(node, finding)
    else:
        node.add(finding)
