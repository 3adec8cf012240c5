"""The training job: on each node alone, and then over the pool. What looks slow runs once more before it fails."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ....module_utils._benchmarks.workload.results import EXCHANGE, INTERRUPTED, RankResult
from ..._base.node_ranges import compress
from ..._model.evidence import proofs
from ..._model.finding import Finding, LoadTest, Remedy
from ..._model.measurements import kind
from ..._model.run import Node, Run, spans_domains
from ..launch.choice import other_family
from ..launch.environment import address_of
from ..load_test import taking_part
from . import training_findings as judged
from .devices import lacks_pytorch
from .python import able_to_meet
from .runs import Launch, NodeJob, TorchTest, new_launch, take_trouble
from .training_findings import RUNS, Ranks
from .transport import over_sockets

TITLE, ACROSS_NODES = "training job", "training job across nodes"
_TRAINS_S, _TRAINS_ON_CPU_S = 35, 5
_MOST_POOL_RUNS = 4
_NOT_NARROWED = Remedy("configure", "read the ranks' output in the nodes' archives, and the switches' logs.")


class TrainingTest(TorchTest):
    workload = "training"

    def __init__(self, pool: str, nodes: Sequence[Node]) -> None:
        super().__init__(pool, nodes)
        self._alone: dict[str, list[RankResult]] = {}  # each node's latest run
        self._speeds: dict[str, dict[str, float]] = {}  # each device's best
        self._rounds_alone = self._pool_runs = 0
        self._doubts: set[str] = set()  # what has missed once in a job across nodes
        self._is_judged = False

    def plan(self, run: Run) -> list[Launch]:
        if self._pool_runs:
            self._take_pool(run, self.launches[0])
        elif names := self._next_alone(run):
            self.title = f"Training on {len(names)} nodes of {self.pool}, each alone: about a minute"
            self.takes_s = 60
            return [self._launch(run, proofs.NODE_TRAINING, [name]) for name in names]
        members = [] if self._is_judged else self._members(run)
        if len(members) > 1 and self._pool_runs < _MOST_POOL_RUNS:
            self._pool_runs += 1
            self.title = f"Training over {len(members)} nodes of {self.pool}: about a minute"
            return [self._launch(run, proofs.POOL_TRAINING, members)]
        for node in (run.nodes[name] for name in members):
            if len(members) > 1:
                node.add(RUNS.unknown("each job across nodes lost a node", Remedy("rerun", "run again without those.")))
            elif run.has_peer(node):
                node.not_tested[ACROSS_NODES] = "no other node of the pool could take part"
        return []

    def _launch(self, run: Run, test: str, names: list[str]) -> Launch:
        size, spans = len(names) if len(names) > 1 else 0, spans_domains(run.nodes[name] for name in names)
        load = LoadTest(test, nodes=size, on_cpu=self.is_on_cpu, across_domains=spans)
        return new_launch(run, load, names, _TRAINS_ON_CPU_S if self.is_on_cpu else _TRAINS_S)

    def _next_alone(self, run: Run) -> list[str]:
        self._rounds_alone += 1
        if not self.launches:
            return list(self.pythons)
        for name, job in (entry for launch in self.launches for entry in launch.jobs.items()):
            self._take_alone(run.nodes[name], job)
        peers = self._peers(run)
        again = [name for name in taking_part(run, self._alone) if self._is_slow(self._speeds[name], peers[name])]
        if again and self._rounds_alone == 2:
            return again
        self._judge_alone(run, peers)
        return []

    def _take_alone(self, node: Node, job: NodeJob) -> None:
        self._alone.pop(node.name, None)
        if job.result and lacks_pytorch(node, job):
            node.not_tested[TITLE] = str(job.result.reason)
        elif not (job.result and job.is_sound):
            take_trouble(RUNS, node, job, f"the {TITLE}")
        elif self._is_correct({node: job.result.ranks}):
            self._alone[node.name], best = job.result.ranks, self._speeds.setdefault(node.name, {})
            best.update({it.device: max(best.get(it.device, 0), judged.own_tokens_s(it)) for it in job.result.ranks})

    def _is_correct(self, job: Ranks) -> bool:
        """Adds the findings if it is not. Those of a correct job wait until it is certain not to be repeated."""
        wrong = [(node, finding) for node, finding in judged.correctness(job) if finding.is_problem]
        for node, finding in wrong:
            node.add(_of_one_node(node, finding) if finding.component else finding)
        return not wrong

    def _peers(self, run: Run) -> dict[str, list[float]]:
        """For each node, the speeds of all devices that have trained the same model."""
        by_model: dict[str | None, dict[Node, list[float]]] = {}
        for name, ranks in self._alone.items():
            by_model.setdefault(ranks[0].kind, {})[run.nodes[name]] = [round(it) for it in self._speeds[name].values()]
        figures = {
            model: run.peer_figures(self.pool, kind(proofs.NODE_TRAINING, model), it) for model, it in by_model.items()
        }
        return {name: figures[ranks[0].kind] for name, ranks in self._alone.items()}

    def _is_slow(self, speeds: dict[str, float], peers: Sequence[float]) -> bool:
        return any(finding.status == "fail" for finding in judged.speed_findings(speeds, peers, self.is_on_cpu))

    def _judge_alone(self, run: Run, peers: dict[str, list[float]]) -> None:
        latencies = {run.nodes[name]: [round(judged.latency_us(ranks), 1)] for name, ranks in self._alone.items()}
        usual = [] if self.is_on_cpu else run.peer_figures(self.pool, judged.LATENCY.id, latencies, is_delay=True)
        results = []
        for node, (latency_us,) in latencies.items():
            job = {node: self._alone[node.name]}
            results.append(judged.as_result(job, None, self.is_on_cpu))
            node.add(
                RUNS.passed(f"{results[-1].tokens_s:.0f} tokens/s alone"),
                *(it for _node, it in judged.correctness(job)),
            )
            node.add(*judged.speed_findings(self._speeds[node.name], peers[node.name], self.is_on_cpu))
            node.add(judged.latency_finding(node, latency_us, 1, usual, self.is_on_cpu))
        if results:
            middle = statistics.median_low(result.tokens_s for result in results)
            run.measurements[self.pool].training.append(next(it for it in results if it.tokens_s == middle))

    def _members(self, run: Run) -> list[str]:
        fit = taking_part(run, self._alone)
        addressed = [run.nodes[name] for name in fit if address_of(run.nodes[name])]
        apart = other_family(addressed) if addressed else {}
        sets = able_to_meet([node.name for node in addressed if node.name not in apart], self.pythons)
        members = sets[0] if sets else fit[:1]
        for name in set(fit).difference(members):
            run.nodes[name].not_tested[ACROSS_NODES] = "it has another PyTorch or management network than most"
        return members

    def _take_pool(self, run: Run, launch: Launch) -> None:
        jobs = {run.nodes[name]: job for name, job in launch.jobs.items()}
        if not all(job.is_sound for job in jobs.values()):
            self._take_breakdown(jobs)
            return
        results = {node: job.result for node, job in jobs.items() if job.result}
        ranks = {node: result.ranks for node, result in results.items()}
        fallbacks = [
            (node, it) for node, result in results.items() for it in over_sockets(node, result, self.is_on_cpu)
        ]
        for node, finding in fallbacks:
            node.add(_of_one_node(node, finding))
        if self._is_correct(ranks) and all(node.stage_findings[-1].waiver for node, _it in fallbacks):
            self._judge_pool(run, ranks)

    def _take_breakdown(self, jobs: dict[Node, NodeJob]) -> None:
        """A node whose ranks only waited for the others, or were stopped for them, is not to blame."""
        culprits = [node for node, job in jobs.items() if _has_own_trouble(job)]
        for node in culprits:
            node.under_test = node.under_test and replace(node.under_test, nodes=0)
            take_trouble(RUNS, node, jobs[node], f"the {ACROSS_NODES}")
        if culprits or not self._missed_before(["breakdown"]):
            return
        self._is_judged = True
        results = [job.result for job in jobs.values() if job.result and not job.is_sound]
        first = min(results, key=lambda it: it.problem != EXCHANGE)
        seen = f"it broke down twice among {compress(node.name for node in jobs)}: {first.reason}"
        for node, job in jobs.items():
            node.measurements.outputs.update({RUNS.reads: job.result.output} if job.result else {})
            node.add(RUNS.finding("unknown", seen, "a run to its end", _NOT_NARROWED))

    def _missed_before(self, doubts: Iterable[str]) -> set[str]:
        now = set(doubts)
        again = now & self._doubts
        self._doubts |= now
        return again

    def _judge_pool(self, run: Run, job: Ranks) -> None:
        speeds = {node: {it.device: judged.own_tokens_s(it) for it in ranks} for node, ranks in job.items()}
        figures = {node: [round(speed, 1) for speed in own.values()] for node, own in speeds.items()}
        peers = run.peer_figures(self.pool, kind(proofs.POOL_TRAINING, next(iter(job.values()))[0].kind), figures)
        found = {node: list(judged.speed_findings(own, peers, self.is_on_cpu)) for node, own in speeds.items()}
        waived = {node for node in job if any(it.check == judged.SPEED.id and it.waiver for it in node.findings)}
        slow = [node for node in job if node not in waived and any(it.status == "fail" for it in found[node])]
        for name in self._missed_before(node.name for node in slow):
            run.nodes[name].add(*(_of_one_node(run.nodes[name], it) for it in found[run.nodes[name]]))
        alone = {name: judged.tokens_s(ranks) for name, ranks in self._alone.items()}
        scaling = judged.scaling_finding(run, job, alone, self.is_on_cpu)
        is_last = self._pool_runs == _MOST_POOL_RUNS
        if slow or (scaling.status == "fail" and not self._missed_before([judged.SCALING.id]) and not is_last):
            return
        self._is_judged = True
        result = judged.as_result(job, judged.efficiency(job, alone), self.is_on_cpu)
        run.measurements[self.pool].training.append(result)
        for node, finding in judged.correctness(job):
            node.add(finding)
        for node in job:
            node.add(
                RUNS.passed(f"{result.tokens_s:.0f} tokens/s over {len(job)} nodes"), *found[node], replace(scaling)
            )
            node.add(judged.latency_finding(node, result.latency_us, len(job), (), self.is_on_cpu))


def _has_own_trouble(job: NodeJob) -> bool:
    return bool(
        job.failure or (job.result and (job.result.busy or job.result.problem not in (None, EXCHANGE, INTERRUPTED)))
    )


def _of_one_node(node: Node, finding: Finding) -> Finding:
    """What a node shows by itself would show in a job of any size."""
    return replace(finding, test=node.under_test and replace(node.under_test, nodes=0))
