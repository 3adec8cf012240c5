"""A process that failed by itself outranks every timeout."""

from __future__ import annotations

import signal
from dataclasses import replace

from ....module_utils._logs.signature import FAULT, JOB
from .. import inferences
from ..job import FailedJob
from ..model import JobCause, JobProcess, Line, Verdict
from ..placement import group_by, only

_EXCEPTION = "python.exception"
_CRASHES = {-number for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)}
_LAST_WORDS_LINES = 60


def own_faults(job: FailedJob) -> dict[JobProcess, JobCause]:
    """Each process's first fault that is not a mere effect of waiting."""
    faults: dict[JobProcess, JobCause] = {}
    dead = [process for process in job.processes if _died_by_itself(job, process)]
    for line in job.lines:
        if line.signature.kind != FAULT:
            continue
        process = job.writer[line]
        if process.is_anonymous:
            # The launcher tells which process died, and an unlabelled message tells why.
            process = only(other for other in dead if line.node in (None, other.node)) or process
        if _is_effect(job, process, line) or (line.id == _EXCEPTION and not _was_fatal(job, process, line)):
            continue
        if process not in faults or (faults[process].signature.id == _EXCEPTION and line.id != _EXCEPTION):
            faults[process] = JobCause(line.signature, line.signature.confidence, [line, *_exits(process)[:1]])
    ended_by_slurm = any(line.signature.kind == JOB and line.id.startswith("slurm.") for line in job.lines)
    for process in dead:
        code = process.number("exit_code")
        if process not in faults and (code in _CRASHES or (code == -signal.SIGKILL and not ended_by_slurm)):
            inference = inferences.SIGNALLED if code in _CRASHES else inferences.KILLED
            faults[process] = JobCause(inference, "high", _exits(process)[:1])
    return faults


def first_fault(job: FailedJob) -> Verdict | None:
    faults = own_faults(job)
    # A message without a writer is most likely that of a named process on the same node.
    named = {process.node for process in faults if not process.is_anonymous}
    culprits = [at for at in faults if not (at.is_anonymous and named and at.node in (None, *named))]
    if not culprits:
        return None
    if len(culprits) == 1:
        return Verdict(faults[culprits[0]], _root(culprits[0], faults[culprits[0]]))
    by_kind = group_by(culprits, lambda at: (faults[at].signature.id, faults[at].evidence[0].get("exception")))
    alike = max(by_kind.values(), key=len)
    is_common = len(alike) > 1 and 2 * len(alike) > len(job.by_rank)
    first = _certainly_first(job, {process: faults[process].evidence[0] for process in culprits})
    if first and not (is_common and first in alike):
        observed = f"The first of {len(culprits)} processes that failed by themselves."
        return Verdict(replace(faults[first], confidence="medium", observed=observed), _root(first, faults[first]))
    evidence = [faults[process].evidence[0] for process in alike]
    if is_common and len(alike) == len(culprits):
        observed = f"{len(alike)} processes failed in the same way, so it is not one rank's fault."
        return Verdict(JobCause(faults[alike[0]].signature, "high", evidence, observed))
    observed = f"{len(culprits)} processes failed by themselves, and the logs do not show which was first."
    return Verdict(JobCause(faults[alike[0]].signature, "medium", evidence, observed), on_one_node(culprits), culprits)


def unexplained_end(job: FailedJob) -> Verdict | None:
    """A process that exited or logged errors without a known message, and had not been waiting."""
    causes = {}
    for process in job.processes:
        errors = [] if process.is_victim else process.said("ascend.error_line")
        if errors and job.precedes_all_timeouts(errors[0]) and job.is_fully_logged(process):
            causes[process] = JobCause(inferences.ASCEND_ERROR, "medium", errors)
        elif _died_by_itself(job, process):
            causes[process] = JobCause(inferences.EXITED, "medium", _exits(process)[:1])
    if not causes:
        return None
    process, cause = next(iter(causes.items()))
    if len(causes) == 1 and job.victims and job.is_fully_logged(process):
        return Verdict(cause, process)
    evidence = [other.evidence[0] for other in causes.values() if other.signature is cause.signature]
    # With victims about, later rules may still tell these apart.
    return None if job.timeouts else Verdict(JobCause(cause.signature, "low", evidence), suspects=list(causes))


def on_one_node(suspects: list[JobProcess]) -> JobProcess | None:
    """A root that is only a node."""
    nodes = {suspect.node for suspect in suspects}
    return JobProcess(node=nodes.pop()) if len(nodes) == 1 and None not in nodes else None


def _root(process: JobProcess, cause: JobCause) -> JobProcess | None:
    if not process.is_anonymous:
        return process
    line = cause.evidence[0]
    return JobProcess([line], line.node, device=line.number("device")) if line.node else None


def _certainly_first(job: FailedJob, lines: dict[JobProcess, Line]) -> JobProcess | None:
    first = next(iter(lines))
    for process, line in lines.items():
        if job.clocks.is_before(line, lines[first]):
            first = process
    others = (line for process, line in lines.items() if process is not first)
    return first if all(job.clocks.is_before(lines[first], line) for line in others) else None


def _exits(process: JobProcess) -> list[Line]:
    return [line for line in process.lines if line.get("exit_code")]


def _died_by_itself(job: FailedJob, process: JobProcess) -> bool:
    exits = _exits(process)
    if not exits or process.is_victim or process.was_stopped or process.number("exit_code") == -signal.SIGTERM:
        return False
    return not job.follows_a_timeout(exits[0])


def _is_effect(job: FailedJob, process: JobProcess, fault: Line) -> bool:
    if fault.id == "slurm.out_of_memory":
        return False  # Slurm reports it when the step ends, however long ago the kill was
    if fault.id in (_EXCEPTION, "device.out_of_memory") and process.said("nccl.watchdog_timeout"):
        return True  # it went on to enter the same collective as the others
    waits = [line for line in process.lines if line.is_waiting]
    return not all(_came_first(job, fault, wait) for wait in waits) or job.follows_a_timeout(fault)


def _came_first(job: FailedJob, fault: Line, wait: Line) -> bool:
    if fault.source is wait.source:
        return fault.event.line <= wait.event.line
    # Across files, a process's device fault is taken as first unless it is known to be later; its exception is not.
    return job.clocks.is_before(fault, wait) if fault.id == _EXCEPTION else not job.clocks.is_before(wait, fault)


def _was_fatal(job: FailedJob, process: JobProcess, exception: Line) -> bool:
    if not exception.may_be_harmless:
        return True
    if _exits(process):
        return process.number("exit_code") == 1 and not process.was_stopped
    return not job.victims and exception.source.lines - exception.last_number < _LAST_WORDS_LINES
