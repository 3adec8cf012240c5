"""Joins in what the kernel and the adapters logged, where it fits the failure in place and time."""

from __future__ import annotations

import re

from .grouping import only
from .incidents import KERNEL_OOM, Incident, find_incidents, job_logs
from .job import FailedJob
from .model import JobCause, JobProcess, LogSource, Verdict

_CUT_OFF = ("job.node_vanished", "network.no_route")
_SAME_END_S = 600
_ADDRESS = re.compile(r"[\d.]+|.*:.*")
# Causes that say where a job failed, but not why.
_UNEXPLAINED = (
    *("process.killed", "process.exited", "host.worker_killed", "ray.worker_died", "ray.actor_died", "ray.node_lost"),
    *("job.silent_rank", "job.lagging_rank", "job.node_vanished", "recorder.never_entered", "jax.task_silent"),
    *("slurm.node_failure", "mpi.node_lost", "network.refused"),
)


def join_hardware(job: FailedJob, verdict: Verdict | None) -> tuple[Verdict | None, list[JobCause]]:
    """The verdict, with a root if the hardware settles it, and the other hardware causes."""
    incidents = find_incidents(job)
    if not (verdict or any(line.proves_failure for line in job.lines)):
        return _from_the_kernel_alone(job, [at for at in incidents if at.is_fatal or at.kills_a_job])
    blamed = ([verdict.root] if verdict.root else verdict.suspects) if verdict else []
    fitting = [incident for incident in incidents if _fits(incident, blamed, verdict)]
    # A copy of a kernel log was chosen for this failure, so it counts without dates. A live one holds any old error.
    strong = [at for at in fitting if at.is_timely] or [
        at for at in fitting if at.is_copy and (at.is_fatal or at.kills_a_job or blamed)
    ]
    decisive = strong[0] if len({incident.node for incident in strong}) == 1 else None
    causes = [_side_cause(incident, blamed) for incident in incidents if incident is not decisive]
    others = [cause for cause in causes if cause]
    if decisive is None:
        return verdict, others
    root = verdict.root if verdict and verdict.root and verdict.root.lines else None
    root = root if root and not root.is_anonymous else decisive.process or root
    root = root or only(at for at in blamed if at.node == decisive.node and at.lines)
    root = root or (verdict and verdict.root) or JobProcess()
    root.node = decisive.node or root.node
    root.device = root.device if root.device is not None else decisive.device
    confidence = "high" if decisive.is_timely and (blamed or decisive.process) else "medium"
    return Verdict(decisive.cause(confidence), root), [*([verdict.cause] if verdict else []), *others]


def _from_the_kernel_alone(job: FailedJob, incidents: list[Incident]) -> tuple[Verdict | None, list[JobCause]]:
    """A node that crashes, or a process that is killed, leaves a job's log that simply stops."""
    logs = job_logs(job)
    if _has_finished(logs):
        return None, []
    strong = [at for at in incidents if at.is_copy or (logs and at.is_timely)]
    if not strong:
        return None, [
            at.cause("low", f"On {at.node}; no job log shows a failure to tie it to.")
            for at in incidents
            if at.is_fatal and not logs
        ]
    first = strong[0]
    observed = "The job's logs stop without an error." if logs else "Only kernel logs were read."
    is_placed = first.lines[0].get("host") or len(job.logs.hosts) > 1 or job.logs.plan.folders or not first.is_copy
    suspects = [JobProcess(node=node) for node in dict.fromkeys(at.node for at in strong) if node and is_placed]
    others = [at.cause("low", f"On {at.node}.") for at in strong[1:]]
    if len(suspects) != 1:
        return Verdict(first.cause("medium", observed), suspects=suspects), others
    return Verdict(
        first.cause("medium", observed), first.process or JobProcess(node=first.node, device=first.device)
    ), others


def _has_finished(logs: list[LogSource]) -> bool:
    """One rank's word is enough, but not that of an earlier job whose log lies beside this one's."""
    last = max((source.last_time or 0 for source in logs), default=0)
    return any(source.says_finished and last - (source.last_time or last) <= _SAME_END_S for source in logs)


def _fits(incident: Incident, blamed: list[JobProcess], verdict: Verdict | None) -> bool:
    """Whether it lies where the verdict points, and says more than the verdict does."""
    # An address that no node is known by may be this one's.
    nodes = {process.node for process in blamed if process.node and not _ADDRESS.fullmatch(process.node)}
    if nodes and incident.node not in nodes:
        return False
    if verdict is None:
        return incident.is_fatal or incident.kills_a_job or incident.signature.owner in ("network", "storage")
    cause = verdict.cause
    is_unexplained = cause.confidence == "low" or cause.signature.id in _UNEXPLAINED
    names_another = incident.process not in (None, *blamed) and any(not at.is_anonymous for at in blamed)
    if incident.signature.id == KERNEL_OOM:
        # In a container the job knows its processes by other pids.
        is_of_the_job = incident.kills_a_job or cause.signature.id == "process.killed"
        return incident.process in blamed or (is_unexplained and is_of_the_job and not names_another)
    if incident.is_fatal:
        return not (verdict.root and names_another) and bool(nodes or is_unexplained or cause.confidence != "high")
    if incident.signature.owner == "storage":
        return bool(nodes) and (is_unexplained or cause.signature.owner == "storage")
    is_about_links = cause.signature.id.endswith("retries_exhausted") or cause.signature.id in _CUT_OFF
    return bool(blamed) and is_about_links and incident.signature.id != "kernel.xid"


def _side_cause(incident: Incident, blamed: list[JobProcess]) -> JobCause | None:
    is_on_suspect = any(process.node == incident.node for process in blamed)
    if not incident.is_timely:
        observed = f"On {incident.node}, at an unknown time: the line or the failure has no date."
        return incident.cause("low", observed) if is_on_suspect else None
    if incident.signature.id == KERNEL_OOM and not (is_on_suspect or incident.process):
        return None
    return incident.cause("medium" if is_on_suspect else "low", f"On {incident.node}, close to the failure.")
