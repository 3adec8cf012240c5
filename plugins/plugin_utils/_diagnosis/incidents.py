"""What the kernel and the adapters logged around the time of the failure."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from ...module_utils._logs.collect import KERNEL_LOG
from ...module_utils._logs.signature import Signature
from ...module_utils._probes.pci import normal_address
from ...module_utils._vendors.nvidia import kernel_log
from .._vendors.nvidia.xids import meaning_of
from .grouping import group_by, only
from .job import FailedJob
from .latest_failure import timeout_of
from .model import JobCause, JobProcess, Line, LogSource

_SLACK_S = 300
KERNEL_OOM = "kernel.out_of_memory"
_FATAL = ("kernel.gpu_reset", "kernel.machine_check", "kernel.adapter_failed", "kernel.gpu_not_started", "kernel.panic")
_JOBS_COMMAND = re.compile(r"python|pt_|ray::|torch|deepspeed|vllm|sglang|train", re.IGNORECASE)
_YEARS_IN_DAYS = (0, 365, 366, 730, 731, -365, -366)


@dataclass
class Incident:
    signature: Signature
    lines: list[Line]
    process: JobProcess | None  # the one it names, by pid or by device
    is_timely: bool  # False if it or the failure has no stamp to judge by
    is_fatal: bool = False
    device: str | None = None

    @property
    def node(self) -> str | None:
        return self.lines[0].node

    @property
    def is_copy(self) -> bool:
        return self.lines[0].source.path != KERNEL_LOG

    @property
    def kills_a_job(self) -> bool:
        return self.signature.id == KERNEL_OOM and bool(
            self.process or _JOBS_COMMAND.search(self.lines[0].get("command") or "")
        )

    def cause(self, confidence: str, observed: str = "") -> JobCause:
        return JobCause(self.signature, confidence, self.lines, observed)


def job_logs(job: FailedJob) -> list[LogSource]:
    of_kernels = {line.source for line in job.hardware} - {line.source for line in job.lines}
    return [source for source in job.logs.sources if source not in of_kernels]


def find_incidents(job: FailedJob) -> list[Incident]:
    windows = _windows(job)
    incidents = []
    pids = {(line.node, line.get("pid")) for line in job.lines if line.get("pid")}
    recent = [
        line for line in job.hardware if (line.node, line.get("pid")) in pids or _may_be_within(job, line, windows)
    ]
    kinds = group_by(recent, lambda at: (at.node, at.id, *map(at.get, ("pci_address", "code", "port", "command"))))
    for lines in kinds.values():
        # A line in the job's own log is from this run, stamped or not.
        is_timely = any(_is_within(job, line, windows) or line.get("device") or line.get("rank") for line in lines)
        incident = Incident(lines[0].signature, lines, _named_process(job, lines), is_timely, lines[0].id in _FATAL)
        if lines[0].id != "kernel.xid" or _explain_xid(job, incident):
            incident.is_timely |= incident.process is not None and any(line.get("pid") for line in lines)
            incidents.append(incident)
    return sorted(incidents, key=lambda incident: not incident.is_fatal)


def _explain_xid(job: FailedJob, incident: Incident) -> bool:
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
    sources = {line.source for line in failures} or set(job_logs(job))
    stamps = [time for line in failures if (time := job.clocks.time(line))]
    ends = [source.last_time for source in sources if source.last_time]
    moments = [*([min(stamps)] if stamps else ends), max((source.modified_at for source in sources), default=0)]
    # A scheduler notices a lost node minutes later.
    wait_s += _SLACK_S * any(line.signature.owner == "hardware" for line in job.endings) * 2
    return [(moment - wait_s - _SLACK_S, moment + _SLACK_S) for moment in moments if moment]


def _may_be_within(job: FailedJob, line: Line, windows: list[tuple[float, float]]) -> bool:
    # Where logs were copied, a window from their files' times alone may be that of the copying.
    is_copy = line.source.path != KERNEL_LOG
    return job.clocks.time(line) is None or len(windows) <= is_copy or _is_within(job, line, windows)


def _is_within(job: FailedJob, line: Line, windows: list[tuple[float, float]]) -> bool:
    time, is_copy = job.clocks.time(line), line.source.path != KERNEL_LOG
    if time is None:
        return False
    # Syslog's stamps have no year.
    shifts = _YEARS_IN_DAYS if is_copy and not re.search(r"\b20\d\d\b", line.event.text[:40]) else (0,)
    return any(start <= time - days * 86400 <= end for start, end in windows for days in shifts)
