"""Stages of the role `storage`. For each path: one node alone, all at once, the read-back, and the slow ones again."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ....module_utils._benchmarks.storage import INTACT, LOCAL_TYPES, StorageResult
from ..._base.deserialize import load
from ..._base.node_ranges import compress
from ..._model.calls import Answered, Call, Failed
from ..._model.evidence import harmless, proofs
from ..._model.finding import Finding, LoadTest, Remedy
from ..._model.history import standing_failures
from ..._model.measurements import StorageSpeeds, kind
from ..._model.run import Decision, Node, Run
from ..._model.standing import earlier_failures
from .. import load_test
from ..profiles import profile_of
from ..workload.runs import turn_s
from . import findings
from .findings import FIGURES, RUNS, Figures

FIRST = Call("internal_storage", partial(load, StorageResult), "storage_start")
SECOND = Call("internal_storage", partial(load, StorageResult), "storage_end")
_SPARE_S = 300
_MEASUREMENTS = 3
_MOST_IN_TURN, _MOST_WITNESSES = 16, 3
_FIX = Remedy("configure", "make the path writable for readiness_job_user, with room for readiness_storage_size_mib.")


@dataclass
class _PathTest:
    pool: str
    path: str
    names: list[str]
    phase: int = 0
    sessions: dict[str, str] = field(default_factory=dict)  # of the nodes in the current phase
    first: dict[str, StorageResult] = field(default_factory=dict)  # the node that began, alone
    alone: dict[str, list[Figures]] = field(default_factory=dict)  # of all runs but that of all at once
    together: dict[str, StorageResult] = field(default_factory=dict)
    writers: dict[str, str] = field(default_factory=dict)  # by the sessions of the run of all at once
    reads: dict[str, dict[str, str]] = field(default_factory=dict)
    suspects: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)

    @property
    def results(self) -> dict[str, StorageResult]:
        return self.together or self.first

    @property
    def is_shared(self) -> bool:
        if len(self.results) == 1:
            return all(it.file_system not in LOCAL_TYPES for it in self.results.values())
        return any(INTACT in own.values() for own in self.reads.values())

    @property
    def witnesses(self) -> list[str]:
        return [name for name in self.alone if name in self.names and name not in self.suspects]

    def best(self, name: str) -> Figures:
        runs = [self.results[name].figures, *self.alone.get(name, ())]
        return {figure: max(each[figure] for each in runs) for figure in FIGURES}


@dataclass
class _StorageTests:
    queue: list[_PathTest] = field(default_factory=list)  # one after another, since pools may share the storage
    sessions: int = 0


def begin(run: Run) -> Decision:
    queue = run.state(_StorageTests).queue = []
    is_asked = any(node.options.storage_paths for node in run.nodes.values())
    for pool, fit in load_test.begin(run, title="storage").items() if is_asked else ():
        nodes = [node for node in fit if not _is_kept_out(run, node)]
        for path in dict.fromkeys(path for node in nodes for path in node.options.storage_paths):
            queue.append(_PathTest(pool, path, [node.name for node in nodes if path in node.options.storage_paths]))
    return advance(run)


def _is_kept_out(run: Run, node: Node) -> bool:
    """Its result is then unknown, or a later waiver of the fault would make it ready with its storage unmeasured."""
    findings = (*node.findings, *earlier_failures(run, node))
    if not any(it.counts_as("fail") and it.check in harmless.OF_STORAGE for it in findings):
        return False
    remedy = Remedy("rerun", "repair or waive that fault, then run again.")
    for path in node.options.storage_paths:
        unknown = RUNS.unknown("not measured, since a drive or a mount has failed", remedy, component=path)
        node.add(replace(unknown, test=LoadTest(proofs.storage_test(path))))
    return True


def advance(run: Run) -> Decision:
    queue = run.state(_StorageTests).queue
    while queue:
        test = queue[0]
        answers = _answers(run, test)
        test.sessions, test.phase = {}, test.phase + 1
        message = _PHASES[test.phase - 1](run, test, answers)
        if test.phase == len(_PHASES):
            queue.pop(0)
        if test.sessions:
            return Decision(f"Storage at {test.path}: {message}")
    return Decision()


def _answers(run: Run, test: _PathTest) -> dict[str, StorageResult]:
    """The results of the nodes that are still in the test. The others get their finding."""
    results = {}
    for name in test.sessions:
        node = run.nodes[name]
        first, second = node.receive(FIRST), node.receive(SECOND)
        failed = next((it for it in (first, second) if isinstance(it, Failed)), None)
        if failed and failed.kind == "unreachable":
            load_test.went_down(node, failed.reason, "the storage test")
        elif failed:
            node.add(RUNS.unknown(failed.reason, _FIX, component=test.path))
        elif isinstance(first, Answered) and isinstance(second, Answered):
            results[name] = second.value
            second.value.read_back = first.value.read_back
            if second.value.left_behind:
                remedy = Remedy("configure", "remove it, or run cluster_restore.yml once the file system answers.")
                node.add(RUNS.warned(f"{second.value.left_behind} is left", "removed", remedy, component=test.path))
            if results[name].problem:
                node.add(RUNS.unknown(str(results.pop(name).reason), _FIX, component=test.path))
        if name not in results:
            test.names.remove(name)
    return results


def _send(run: Run, test: _PathTest, node: Node, calls: tuple[dict[str, Any], dict[str, Any]], takes_s: float) -> None:
    node.under_test = LoadTest(proofs.storage_test(test.path))
    shared = {
        "session": test.sessions[node.name],
        "path": test.path,
        "user": node.options.job_user,
        "fio": node.facts.tools.fio or "fio",
        "size_mib": node.options.storage_size_mib,
        "duration_s": profile_of(node.options).storage_s,
    }
    for call, arguments in zip((FIRST, SECOND), calls, strict=True):
        load_test.send_load(run, node, call, {**shared, **arguments}, takes_s)


def _measure(run: Run, test: _PathTest, names: list[str], holds: bool = False) -> None:
    state, calls_s = run.state(_StorageTests), turn_s(run, len(names))
    start_at = time.time() + (calls_s / 2 if len(names) > run.forks else 0)
    for node in (run.nodes[name] for name in names):
        state.sessions += 1
        test.sessions[node.name] = f"{run.id}-s{state.sessions}"
        wait_s = calls_s + _MEASUREMENTS * profile_of(node.options).storage_s + _SPARE_S
        start = {"state": "started", "holds": holds, "sharers": len(names), "seconds_until": {"start_in_s": start_at}}
        start["deadline_s"] = wait_s + holds * (_SPARE_S + 3 * calls_s)
        _send(run, test, node, (start, {"state": "collected", "wait_s": wait_s}), wait_s + _SPARE_S)


def _one_alone(run: Run, test: _PathTest, _answers: dict[str, StorageResult]) -> str:
    test.names = load_test.taking_part(run, test.names)
    _measure(run, test, test.names[:1])
    return "one node alone"


def _all_at_once(run: Run, test: _PathTest, answers: dict[str, StorageResult]) -> str:
    test.first, test.alone = answers, {name: [result.figures] for name, result in answers.items()}
    _measure(run, test, [] if test.names == list(answers) else test.names, holds=True)
    test.writers = {session: name for name, session in test.sessions.items()}
    return f"{len(test.names)} nodes at once"


def _read_back(run: Run, test: _PathTest, answers: dict[str, StorageResult]) -> str:
    test.together = answers
    test.sessions = {name: session for session, name in test.writers.items() if name in answers}
    sessions = list(test.sessions.values())
    for at, name in enumerate(test.sessions):
        writers = [sessions[at - back] for back in (1, 2) if back < len(sessions)]
        _send(run, test, run.nodes[name], ({"state": "read_back", "writers": writers}, {"state": "stopped"}), _SPARE_S)
    return "each reads what two others wrote"


def _find_suspects(run: Run, test: _PathTest, answers: dict[str, StorageResult]) -> str:
    for name, result in answers.items():
        test.reads[name] = {test.writers[it]: verdict for it, verdict in result.read_back.items() if it in test.writers}
    floors = findings.peer_floors(_peers(run, test))
    for node in (run.nodes[name] for name in test.names):
        # Nodes that share a file system cannot all have at once what one has alone.
        own = floors if test.is_shared else {**findings.marks_of(node), **floors}
        if findings.is_under(test.best(node.name), own) or (test.is_shared and _has_failed_before(run, test, node)):
            test.suspects.append(node.name)
    return ""


def _has_failed_before(run: Run, test: _PathTest, node: Node) -> bool:
    return any((it.check, it.component) == (findings.SPEED.id, test.path) for it in standing_failures(run, node))


def _slow_ones_again(run: Run, test: _PathTest, answers: dict[str, StorageResult]) -> str:
    """On a shared file system they run one at a time, so this phase is repeated."""
    for name, result in answers.items():
        test.alone.setdefault(name, []).append(result.figures)
    waiting = [name for name in test.suspects if name in test.names and name not in test.repeated]
    if test.is_shared:
        waiting = (waiting if len(test.repeated) < _MOST_IN_TURN else [])[:1] or _next_witness(run, test)
    test.repeated += waiting
    test.phase -= bool(waiting)
    _measure(run, test, waiting)
    return f"{compress(waiting)} again, without the others"


def _next_witness(run: Run, test: _PathTest) -> list[str]:
    """A node that is no suspect shows what the shared file system gives to one alone."""
    marks = [own for name in test.names if (own := findings.marks_of(run.nodes[name]))]
    known = [test.best(name) for name in test.witnesses]
    is_missed = any(all(findings.is_under(it, own) for it in known) for own in marks)
    others = [name for name in test.names if name not in (*test.suspects, *test.alone)]
    return others[:1] if (is_missed or (test.suspects and not known)) and len(known) < _MOST_WITNESSES else []


def _known(run: Run, test: _PathTest, what: str, measured: Mapping[str, Figures]) -> list[Figures]:
    """These figures, and the last known ones of the pool's other nodes."""
    rows = {run.nodes[name]: [round(own[figure], 4) for figure in FIGURES] for name, own in measured.items()}
    return [
        dict(zip(FIGURES, it, strict=False)) for it in run.peer_figures_by_node(test.pool, kind(what, test.path), rows)
    ]


def _peers(run: Run, test: _PathTest) -> list[Figures]:
    measured = {name: result.figures for name, result in test.results.items()}
    # Figures on a shared file system depend on how many ran at once, so those of an earlier run are no peers.
    return list(measured.values()) if test.is_shared else _known(run, test, "storage", measured)


def _conclude(run: Run, test: _PathTest, _answers: dict[str, StorageResult]) -> str:
    for results in filter(None, (test.first, test.together)):
        sums = {figure: sum(it.figures[figure] for it in results.values()) for figure in FIGURES}
        run.measurements[test.pool].storage.append(StorageSpeeds(test.path, len(results), **sums))
    peers, witnesses = _peers(run, test), {name: test.best(name) for name in test.witnesses}
    alone = _known(run, test, "storage alone", witnesses) if test.is_shared else []
    # Two nodes with the same wrong mount would pass together, so it takes as large a group to clear that.
    in_group = LoadTest(proofs.storage_test(test.path), nodes=len(test.names))
    for node in (run.nodes[name] for name in test.names):
        node.add(replace(RUNS.passed(findings.shown(test.best(node.name)), component=test.path), test=in_group))
        node.add(*_speed_findings(test, node, peers, alone))
    results = {name: test.results[name] for name in test.names}
    for name, finding in (*findings.mounts(test.path, results), *findings.read_back(test.path, results, test.reads)):
        run.nodes[name].add(replace(finding, test=in_group))
    return ""


def _speed_findings(test: _PathTest, node: Node, peers: list[Figures], alone: list[Figures]) -> list[Finding]:
    best, marks, is_suspect = test.best(node.name), findings.marks_of(node), node.name in test.suspects
    if is_suspect and node.name not in test.repeated:
        return [findings.not_repeated(test.path, best, _MOST_IN_TURN)]
    standards = [(findings.peer_floors(peers), findings.peers_origin(len(peers)))]
    if is_suspect and test.is_shared:
        # Its peers of this run may be those that failed with it.
        has_healthy_peers = not set(test.names) <= set(test.suspects)
        standards = [*standards[:has_healthy_peers], findings.floors_alone(alone)]
    found = [findings.speed_finding(test.path, best, floors, origin) for floors, origin in standards if floors]
    if marks and (node.name in test.alone or not test.is_shared):
        found.append(findings.speed_finding(test.path, best, marks, "readiness_pass_marks"))
    elif marks:
        found.append(findings.by_witnesses(test.path, {name: test.best(name) for name in test.witnesses}, marks))
    return [it for it in found if it.is_problem][-1:] or found or [findings.without_standard(test.path, best)]


_PHASES: tuple[Callable[[Run, _PathTest, dict[str, StorageResult]], str], ...] = (
    _one_alone,
    _all_at_once,
    _read_back,
    _find_suspects,
    _slow_ones_again,
    _conclude,
)
