"""The collective tests over a whole pool: each collective, and a run in the team's image."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..._base.node_ranges import compress
from ..._fabric import paths as fabric_paths
from ..._model.evidence import proofs
from ..._model.finding import LoadTest, Remedy
from ..._model.launchers import TorchLauncher, runs_on_cpu
from ..._model.marks import Standard
from ..._model.run import Node, Run
from .. import pair_rounds
from ..blame import Pair
from ..launch.requests import LaunchRequest
from ..load_test import set_aside, taking_part
from ..related_warnings import related
from ..schedule import Batch
from . import findings
from .base import CollectiveTest, add_verdict
from .bisection import Narrowing, Nodes, Trial, narrow
from .collective_marks import group_mark
from .findings import CollectiveOutcome
from .validity import Flaw

_SHORT_BYTES = 64 << 20
_MOST_POOL_RUNS = 3
_SHOW_THE_RAILS = (proofs.POOL_COLLECTIVE, proofs.RAILS_COLLECTIVE)
# Up to this many ranks, a large message loses little to latency, and a pool should be nearly as fast as its pairs.
_RANKS_LIKE_A_PAIR = 512
_SHARE_OF_PAIRS = 0.7


class WholePool(CollectiveTest):
    """One communicator over all nodes that are left. After a failure it bisects, and runs the rest again."""

    check = findings.IN_POOL
    _MARK_KEY = "pool_gbytes_s"
    _IF_ALL_ARE_SLOW = "no single node explains it; check the spine's uplinks, routing and congestion control."
    _IF_ONE_IS_SLOW = "the node holds back the groups that it is in; check its rails' errors and its clocks."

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
        self._has_domains = any(node.domain for node in nodes)
        sizes = Counter(node.domain for node in run.whole_pool(pool) if node.has_domain_peer)
        self._whole_domain = min(sizes.values(), default=1)

    @property
    def _takes_only_rails(self) -> bool:
        return self._template.over_rails or not self._has_domains

    def request(self, nodes: Nodes) -> LaunchRequest:
        request = super().request(nodes)
        if self._planned and self._takes_only_rails:
            # Between two nodes a tree would hide a slow network.
            request.algorithm = "Ring" if len(nodes) == 2 and request.collective == "all_reduce" else None
        return request

    def _absorb(self, outcome: CollectiveOutcome) -> None:
        super()._absorb(outcome)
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
        floor = _SHARE_OF_PAIRS * statistics.median(pairs) if is_like_pairs and not runs_on_cpu(nodes[0]) else 0.0
        return Standard(group_mark(nodes, self._template, self._MARK_KEY, self._whole_domain), floor)

    def _passes(self, run: Run, outcome: CollectiveOutcome) -> bool:
        """False for a failure, and for a figure in doubt that a known slow path may explain."""
        status = self._standard(run, outcome).status(outcome.figure)
        return status != "fail" and not (status == "unknown" and self._slow_paths(run, outcome.nodes))

    def _slow_paths(self, run: Run, group: Sequence[str]) -> list[Pair]:
        return pair_rounds.slow_paths(run, group) if self._takes_only_rails else []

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
        self._label = label
        return Batch(title.replace("_", "-"), self.request(groups[0]).expected_s, [groups])

    def _report(self, run: Run, outcome: CollectiveOutcome, names: list[str], context: str = "") -> None:
        """Give these nodes the pool's verdict."""
        self._has_verdict = True
        standard = self._standard(run, outcome)
        run.measurements[self._pool].collectives.append(outcome.as_measurement(standard, self._name))
        remedy = Remedy("configure", self._IF_ALL_ARE_SLOW)
        context = f", {_over(outcome.nodes)}{context}"
        for node in (run.nodes[name] for name in names):
            add_verdict(node, outcome.finding(self.check, node, standard, remedy, context, self._name))
            if self._name in _SHOW_THE_RAILS and self._takes_only_rails and not outcome.flaw:
                node.add(*findings.network_findings(node, outcome))

    def _blame(self, run: Run, whole: CollectiveOutcome, narrowing: Narrowing) -> None:
        failed = {trial.suspects: outcome for trial, outcome in self._trials.items() if not self._passes(run, outcome)}
        has_crossed = any(it.across_domains and self._passes(run, it) for it in self._trials.values())
        if narrowing.culprits and whole.across_domains and not (has_crossed or whole.flaw):
            # A domain's only node spoils every group that it joins, also if the fault lies between the domains.
            self._report_group(run, tuple(whole.nodes), [], whole)
            self._left_out.update(whole.nodes)
            return
        for name in narrowing.culprits:
            node, outcome = run.nodes[name], failed.get((name,), whole)
            remedy = Remedy("reseat", self._IF_ONE_IS_SLOW + related(node))
            context = ", in a group whose other nodes are good"
            add_verdict(
                node, outcome.finding(self.check, node, self._standard(run, outcome), remedy, context, self._name)
            )
        for group in narrowing.groups:
            outcome = failed.get(group, whole)
            # A path that the pairs found slow explains more than all the nodes around it do.
            paths = self._slow_paths(run, group) if outcome.flaw is None else []
            ends = tuple(name for name in group if any(name in path for path in paths))
            faulty = tuple(name for name in group if run.nodes[name].has_harmless_failure)
            if outcome.flaw is Flaw.WRONG_VALUES:
                findings.account_for_wrong_values(run, [outcome])
            elif not ends and 0 < len(faulty) < len(group):
                # They were taken along despite a failure, which may be the cause. The others run again without them.
                self._report_among(run, faulty, group, outcome)
                self._left_out.update(faulty)
                continue
            elif ends or outcome is not whole:
                self._report_group(run, ends or group, paths, outcome)
            elif len(self._available(run)) == len(group):
                self._report(run, whole, whole.nodes, "; not narrowed down to a node")
            if ends or len(group) < len(whole.nodes):
                self._left_out.update(ends or group)
        self._left_out.update(narrowing.culprits)
        self._report_last_node(run)

    def _report_last_node(self, run: Run) -> None:
        """Judge a node with no partner left by the trials that it passed."""
        left = self._available(run)
        if len(left) == 1 and not self._has_verdict:
            passes = [it for it in self._trials.values() if left[0] in it.nodes and self._passes(run, it)]
            if passes:
                self._report(run, min(passes, key=lambda each: each.figure), left)

    def _report_group(self, run: Run, group: Nodes, paths: list[Pair], outcome: CollectiveOutcome) -> None:
        standard = self._standard(run, outcome)
        seen = f"undetermined: {outcome.shown(standard)} whenever {compress(group)} run together"
        remedy = Remedy("configure", f"check the switches between {compress(group)}; no single node explains it.")
        expected, source = standard.expectation(outcome.figure), outcome.result.command
        # Stated of the path, so that a pass with some other partner clears neither end.
        for path in [(group[0], group[1])] if len(group) == 2 and self._takes_only_rails else paths:
            for name, other in (path, path[::-1]):
                advice = replace(remedy, advice=remedy.advice + fabric_paths.between(run, path))
                finding = pair_rounds.PATH.finding("unknown", seen, expected, advice, other, source)
                set_aside(
                    run.nodes[name], replace(finding, test=LoadTest(proofs.PAIR_COLLECTIVE, on_cpu=self.test.on_cpu))
                )
        if len(outcome.nodes) == 2 and self._name == proofs.POOL_COLLECTIVE and self._takes_only_rails:
            return  # The run was just that ring of two.
        self._leave_undetermined(run, group, outcome, seen, remedy)

    def _report_among(self, run: Run, faulty: Nodes, group: Nodes, outcome: CollectiveOutcome) -> None:
        seen = f"undetermined: {outcome.shown(self._standard(run, outcome))} when {compress(group)} run together"
        remedy = Remedy("rerun", f"repair the node's other failure, then run again with {compress(group)}.")
        self._leave_undetermined(run, faulty, outcome, seen, remedy)

    def _leave_undetermined(
        self, run: Run, names: Nodes, outcome: CollectiveOutcome, seen: str, remedy: Remedy
    ) -> None:
        expected, source = self._standard(run, outcome).expectation(outcome.figure), outcome.result.command
        for name in names:
            finding = self.check.finding("unknown", seen, expected, remedy, self._name, source)
            set_aside(run.nodes[name], replace(finding, test=outcome.test_in_group))

    def conclude(self, run: Run) -> None:
        self._finish(run)
        for node in (run.nodes[name] for name in self._available(run)):
            if not self._has_verdict:
                reason = "too few nodes were left" if self._pool_runs < _MOST_POOL_RUNS else "each run lost a node"
                add_verdict(node, self.check.unknown(reason, pair_rounds.UNTESTED_REMEDY, component=self._name))


class InTeamImage(WholePool):
    """A short run in the training team's own image, which proves its transport and values but not its speed."""

    def __init__(self, run: Run, pool: str, nodes: list[Node]) -> None:
        super().__init__(run, pool, nodes, proofs.TEAM_IMAGE)
        self._template.collective, self._template.launcher = "all_reduce", TorchLauncher.name
        self._template.min_bytes = self._template.max_bytes = _SHORT_BYTES
        self.test = replace(self.test, on_cpu=TorchLauncher().is_on_cpu(nodes[0]), max_bytes=_SHORT_BYTES)

    def _standard(self, run: Run, outcome: CollectiveOutcome) -> Standard:
        return Standard(None)


def _over(nodes: Sequence[str]) -> str:
    return f"over {len(nodes)} nodes" if len(nodes) > 1 else "within the node"
