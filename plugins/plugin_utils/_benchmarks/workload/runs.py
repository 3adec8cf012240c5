"""Starts workloads and visits their nodes until all have ended. The role `launcher` has the loop, in workloads.yml.

A visit waits on the node for the job's end, and tells the job that the controller is still there.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from ....module_utils._base.process import MISSING
from ....module_utils._benchmarks.collective.options import SETUP
from ....module_utils._benchmarks.workload.results import (
    DEVICE,
    EXCHANGE,
    RESTARTED,
    SOFTWARE,
    RankGroup,
    WorkloadResult,
)
from ..._base.deserialize import load
from ..._base.lines import join_lines
from ..._model.calls import Call, Declined, Failed
from ..._model.finding import Check, Finding, LoadTest, Remedy
from ..._model.run import Decision, Node, Run
from .. import load_test
from ..launch.environment import address_of, node_environment
from .python import NodePython, pythons_of

# A node that hangs must not keep the controller from the others for so long that they give up on it.
VISIT = Call("internal_workload", partial(load, WorkloadResult), transfer_s=25)
VISIT_EVERY_S = 30
_PATIENCE_S = 100
_MISSES = 3  # visits in a row without an answer, after which a node counts as down
_CALL_S = 4  # a generous time for one call, of which the controller makes as many at once as it has forks
_VISITS_IN_A_BLOCK, _MOST_BLOCKS = 16, 64  # as in the role's files
_SPARE_S = 900

_BROKEN_DEVICE = Remedy("reset", "drain the node and reset the device; if it happens again, return the device.")
_BROKEN_NODE = Remedy("reset", "read the output in the node's archive and its kernel log, then restart it.")
_NOT_RUN = Remedy(
    "configure",
    "the ranks run as readiness_job_user, or else as readiness_launcher_user. Make PyTorch 2.0 or newer work for that "
    "account, or run cluster_tools.yml.",
)


@dataclass
class NodeJob:
    group: RankGroup
    result: WorkloadResult | None = None  # the latest
    misses: int = 0
    silent_since: float | None = None
    failure: Failed | None = None  # why it gives no more answers

    @property
    def is_over(self) -> bool:
        return bool(self.failure or (self.result and self.result.is_over))

    @property
    def is_sound(self) -> bool:
        return not (self.failure or (self.result and (self.result.problem or self.result.busy)))


@dataclass
class Launch:
    """Nodes that run one workload together."""

    test: LoadTest
    jobs: dict[str, NodeJob]
    duration_s: int = 0
    start_at: float = 0.0  # by the controller's clock; at once if that has passed
    session: str = ""  # empty until it is started
    started_at: float = 0.0

    @property
    def is_over(self) -> bool:
        return all(job.is_over for job in self.jobs.values())


def groups_for(run: Run, names: Sequence[str], generation: int = 0) -> dict[str, RankGroup]:
    addresses = [address_of(run.nodes[name]) for name in names]
    return {name: RankGroup(at, len(names), addresses[at], addresses[0], generation) for at, name in enumerate(names)}


def new_launch(run: Run, test: LoadTest, names: Sequence[str], duration_s: int = 0) -> Launch:
    return Launch(test, {name: NodeJob(group) for name, group in groups_for(run, names).items()}, duration_s)


class TorchTest:
    """One pool's test, in batches of launches."""

    workload: str
    is_long = False  # a soak, whose nodes outlast each other and all run at once

    def __init__(self, pool: str, nodes: Sequence[Node]) -> None:
        self.pool = pool
        self.pythons: dict[str, NodePython] = pythons_of(nodes)
        self.is_on_cpu = any(python.is_on_cpu for python in self.pythons.values())
        self.launches: list[Launch] = []
        self.title = ""  # of the latest batch
        self.takes_s = 0.0  # about how long that lasts

    def plan(self, run: Run) -> list[Launch]:
        """Judge the `launches` that have ended, and return the next ones. None ends the test."""
        raise NotImplementedError

    def follow(self, run: Run) -> str:
        """Called after each round of visits. Returns a line for the console, or nothing."""
        return ""

    def arguments(self, name: str) -> dict[str, Any]:
        return {}


@dataclass
class _Workloads:
    tests: list[TorchTest] = field(default_factory=list)
    batches: int = 0


def begin(run: Run, tests: Sequence[TorchTest]) -> Decision:
    run.state(_Workloads).tests = list(tests)
    return advance(run)


def advance(run: Run) -> Decision:
    state, lines, takes_s = run.state(_Workloads), [], 0.0
    for test in state.tests:
        for name, job in (entry for launch in test.launches for entry in launch.jobs.items()):
            _take_answer(run.nodes[name], job)
        lines.append(test.follow(run) if test.launches else "")
        if all(launch.is_over for launch in test.launches):
            test.launches = test.plan(run)
            if test.launches:
                lines.append(test.title)
                takes_s = max(takes_s, test.takes_s)
    state.tests = [test for test in state.tests if test.launches]
    _start_waiting(run, state)
    running = [(test, it) for test in state.tests for it in test.launches if it.session and not it.is_over]
    _send_visits(run, running)
    ends = [max(it.start_at, it.started_at) + it.duration_s for test, it in running if test.is_long]
    visits = (max(ends, default=0) - time.time()) / VISIT_EVERY_S
    blocks = max(0, min(int(visits / _VISITS_IN_A_BLOCK), _MOST_BLOCKS))
    takes_s = max(takes_s, visits * VISIT_EVERY_S)
    return Decision(join_lines(filter(None, lines)), {"goes_on": bool(running), "blocks": blocks}, takes_s=takes_s)


def turn_s(run: Run, nodes: int) -> int:
    """How long the controller may need to call so many nodes."""
    return _CALL_S * math.ceil(nodes / run.forks)


def patience_s(run: Run, nodes: int) -> int:
    return max(_PATIENCE_S, VISIT_EVERY_S + turn_s(run, nodes))


def _take_answer(node: Node, job: NodeJob) -> None:
    answer = node.receive(VISIT)
    if isinstance(answer, Failed):
        job.misses, job.silent_since = job.misses + 1, job.silent_since or answer.reply.sent_at or time.time()
        job.failure = answer if job.misses >= _MISSES else None
    elif answer:
        job.misses, job.silent_since = 0, None
        job.result = answer.value or WorkloadResult()
        job.result.is_over |= isinstance(answer, Declined) and answer.value is None


def _start_waiting(run: Run, state: _Workloads) -> None:
    """`readiness_max_parallel` holds back the launches of single nodes."""
    launches = [(test, launch) for test in state.tests for launch in test.launches if not launch.is_over]
    limit = min(filter(None, (node.options.max_parallel for node in run.nodes.values())), default=math.inf)
    loaded = sum(len(launch.jobs) for _test, launch in launches if launch.session)
    for test, launch in launches:
        if not launch.session and (loaded < limit or test.is_long or len(launch.jobs) > 1):
            state.batches += 1
            launch.session, launch.started_at = f"{run.id}-w{state.batches}", time.time()
            loaded += len(launch.jobs)


def _send_visits(run: Run, running: list[tuple[TorchTest, Launch]]) -> None:
    jobs = [(test, it, name, job) for test, it in running for name, job in it.jobs.items() if not job.is_over]
    # A call that waits keeps its fork from the nodes that are yet to be started, and from a borrowed partner.
    is_starting = any(job.result is None and not job.misses for *_where, job in jobs)
    wait_s = 0 if is_starting and (len(jobs) > run.forks or run.borrowed) else VISIT_EVERY_S
    until = time.time() + wait_s
    for test, launch, name, job in jobs:
        node = run.nodes[name]
        node.under_test = launch.test
        is_spoilt = not (test.is_long or all(other.is_sound for other in launch.jobs.values()))
        arguments = {
            "state": "stopped" if is_spoilt else "visited",
            "session": launch.session,
            "group": asdict(job.group),
            "boot_id": node.facts.host.boot_id,
            "seconds_until": {"wait_s": until, "start_in_s": launch.start_at},
            **test.arguments(name),
        }
        if job.result is None and not is_spoilt:
            arguments.update(_start_arguments(run, test, launch, node, len(jobs)))
        load_test.send_load(run, node, VISIT, arguments, wait_s, guard_s=0)


def _start_arguments(run: Run, test: TorchTest, launch: Launch, node: Node, nodes: int) -> dict[str, Any]:
    meet_within_s = node.options.framework_timeout_s + (turn_s(run, nodes) if len(launch.jobs) > 1 else 0)
    delay_s = max(0, math.ceil(launch.start_at - time.time()))
    return {
        **test.pythons[node.name].arguments,
        "state": "started",
        "workload": test.workload,
        "vendor": node.facts.gpu.vendor,
        "env": node_environment(node),
        "user": node.options.launcher_user,
        "port": run.nodes[next(iter(launch.jobs))].options.launcher_port,
        "seed": int(run.id[:6], 16),
        "duration_s": launch.duration_s,
        "deadline_s": delay_s + meet_within_s + launch.duration_s * 5 // 4 + _SPARE_S,
        "meet_within_s": meet_within_s,
        "stall_s": max(1, node.options.framework_timeout_s // 2),
        "patience_s": patience_s(run, nodes),
    }


def trouble_of(check: Check, node: Node, result: WorkloadResult) -> Finding:
    """For a result whose problem is the node's own."""
    reason = result.reason or "the ranks ended without a word"
    if result.output:
        node.measurements.outputs[check.reads] = result.output
    if result.problem == DEVICE:
        return check.failed(reason, "a run to its end", _BROKEN_DEVICE, component=result.culprit)
    if result.problem == EXCHANGE:
        return check.failed(reason, "a run to its end", _BROKEN_NODE)
    rerun = Remedy("rerun", "remove the cause, then run again.")
    return check.unknown(reason, _NOT_RUN if result.problem in (MISSING, SETUP, SOFTWARE) else rerun)


def take_trouble(check: Check, node: Node, job: NodeJob, during: str) -> None:
    """Record why a job that is not sound has ended. A busy node has its finding already."""
    if job.failure and job.failure.is_gone:
        load_test.went_down(node, job.failure.reason, during)
    elif job.failure:
        load_test.could_not_run(node, check, job.failure.reason)
    elif job.result and job.result.problem == RESTARTED:
        node.add(load_test.restarted(during))
    elif job.result and not job.result.busy:
        node.add(trouble_of(check, node, job.result))
    node.is_set_aside = True
