"""Joins in what the kernel and the adapters logged, where it fits the failure in place and time."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...module_utils._logs.signature import Signature
from ...module_utils._probes.pci import normal_address
from ...module_utils._vendors.nvidia import kernel_log
from .._vendors.nvidia.xids import meaning_of
from .job import FailedJob
from .latest_failure import timeout_of
from .model import JobCause, JobProcess, Line, Verdict
from .placement import group_by, only

_SLACK_S = 300
_KERNEL_OOM = "kernel.out_of_memory"


@dataclass
class _Incident:
    signature: Signature
    lines: list[Line]
    process: JobProcess | None  # the one it names, by pid or by device
    is_timely: bool  # False if it has no stamp to judge by
    is_fatal: bool = False
    device: str | None = None

    @property
    def node(self) -> str | None:
        return self.lines[0].node

    def cause(self, confidence: str, observed: str = "") -> JobCause:
        return JobCause(self.signature, confidence, self.lines, observed)


def join_hardware(job: FailedJob, verdict: Verdict | None) -> tuple[Verdict | None, list[JobCause]]:
    """The verdict, with a root if the hardware settles it, and the other hardware causes."""
    incidents = _incidents(job)
    has_failed = verdict or any(line.proves_failure for line in job.lines)
    if not has_failed:
        fatal = [incident for incident in incidents if incident.is_fatal]
        return verdict, [at.cause("low", f"On {at.node}; no job log shows a failure to tie it to.") for at in fatal]
    blamed = ([verdict.root] if verdict.root else verdict.suspects) if verdict else []
    decisive = _decisive(incidents, blamed, verdict)
    causes = [_side_cause(incident, blamed) for incident in incidents if incident is not decisive]
    others = [cause for cause in causes if cause]
    if decisive is None:
        return verdict, others
    root = verdict.root if verdict and verdict.root and verdict.root.lines else None
    root = root or decisive.process or only(at for at in blamed if at.node == decisive.node and at.lines)
    root = root or (verdict and verdict.root) or JobProcess(node=decisive.node)
    root.device = root.device if root.device is not None else decisive.device
    confidence = "high" if blamed or decisive.process else "medium"
    return Verdict(decisive.cause(confidence), root), [*([verdict.cause] if verdict else []), *others]


def _decisive(incidents: list[_Incident], blamed: list[JobProcess], verdict: Verdict | None) -> _Incident | None:
    nodes = {process.node for process in blamed}
    is_about_links = verdict is not None and verdict.cause.signature.id.endswith("retries_exhausted")
    strong = []
    for incident in incidents:
        if incident.signature.id == _KERNEL_OOM:
            # In a container the job knows its processes by other pids.
            was_killed = verdict is not None and verdict.cause.signature.id == "process.killed"
            fits = incident.process in blamed or (was_killed and incident.node in nodes and not incident.process)
        elif incident.is_fatal:
            is_another_device = (
                verdict and verdict.root and verdict.root.lines and incident.process not in (None, *blamed)
            )
            fits = (incident.node in nodes or not (nodes or verdict)) and not is_another_device
        else:
            fits = is_about_links and incident.node in nodes and incident.lines[0].id != "kernel.xid"
        strong += [incident] if fits and incident.is_timely else []
    return strong[0] if len({incident.node for incident in strong}) == 1 else None


def _side_cause(incident: _Incident, blamed: list[JobProcess]) -> JobCause | None:
    is_on_suspect = any(process.node == incident.node for process in blamed)
    if not incident.is_timely:
        observed = f"On {incident.node}, at an unknown time: the line has no date."
        return incident.cause("low", observed) if is_on_suspect else None
    if incident.signature.id == _KERNEL_OOM and not (is_on_suspect or incident.process):
        return None
    return incident.cause("medium" if is_on_suspect else "low", f"On {incident.node}, close to the failure.")


def _incidents(job: FailedJob) -> list[_Incident]:
    windows = _windows(job)
    incidents = []
    recent = [line for line in job.hardware if _may_be_within(job, line, windows)]
    kinds = group_by(recent, lambda at: (at.node, at.id, *map(at.get, ("pci_address", "code", "port", "command"))))
    for lines in kinds.values():
        # A line in the job's own log is from this run, stamped or not.
        is_timely = any(line.event.time or line.get("device") or line.get("rank") for line in lines)
        incident = _Incident(lines[0].signature, lines, _named_process(job, lines), is_timely)
        if lines[0].id != "kernel.xid" or _explain_xid(job, incident):
            incident.is_timely |= incident.process is not None and any(line.get("pid") for line in lines)
            incidents.append(incident)
    return sorted(incidents, key=lambda incident: not incident.is_fatal)


def _explain_xid(job: FailedJob, incident: _Incident) -> bool:
    """Adds the Xid's meaning to the incident. False for an application's own errors, and the clean-up after them."""
    error = next(iter(kernel_log.parse("\n".join(line.event.text for line in incident.lines))), None)
    if error is None:
        return False
    meaning = meaning_of(error)
    remedy = meaning.remedy.advice
    incident.signature = replace(
        incident.signature, title=f"{error.kind} {error.code}: {meaning.text}", remedy=remedy[0].upper() + remedy[1:]
    )
    incident.is_fatal, incident.device = meaning.status == "fail", error.pci_address
    residents = (process for process in job.processes if process.node == incident.node)
    # The pid in an Xid is that of whoever touched the GPU next, so the address says more.
    incident.process = only(at for at in residents if _pci_address(at) == error.pci_address) or incident.process
    return meaning.status != "pass"


def _pci_address(process: JobProcess) -> str | None:
    """The address of the process's GPU. NCCL writes 0000:9b:00.0 as 9b000."""
    digits = (process.get("bus_id") or "").zfill(9)
    return process.get("bus_id") and normal_address(f"{digits[:-5]}:{digits[-5:-3]}:{digits[-3:-1]}.{digits[-1]}")


def _named_process(job: FailedJob, lines: list[Line]) -> JobProcess | None:
    pids = {line.get("pid") for line in lines if line.id.startswith("kernel.")} - {None}
    return only(job.writer[line] for line in job.lines if line.get("pid") in pids and line.node == lines[0].node)


def _windows(job: FailedJob) -> list[tuple[float, float]]:
    """When the failure happened: by its stamps, and by its files' times in case the stamps are in another zone."""
    failures = [line for line in job.lines if line.proves_failure]
    wait_s = timeout_of([*job.timeouts, *job.said("ascend.timeout_setting")]) if job.timeouts else 0
    stamps = [time for line in failures if (time := job.clocks.time(line))]
    written = [max(line.source.modified_at for line in failures)] if failures else []
    return [(min(times) - wait_s - _SLACK_S, min(times) + _SLACK_S) for times in (stamps, written) if times]


def _may_be_within(job: FailedJob, line: Line, windows: list[tuple[float, float]]) -> bool:
    time = job.clocks.time(line)
    return time is None or not windows or any(start <= time <= end for start, end in windows)
