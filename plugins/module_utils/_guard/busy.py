"""The rules by which a node counts as busy. The controller applies them to facts, and nodes to a fresh reading."""

from __future__ import annotations

import fnmatch
from typing import Iterable, Sequence

from .._probes.activity import Slurm
from .._vendors.base import DeviceProcess

RESIDENT_PROCESSES = (
    "nv-hostengine",
    "dcgm-exporter",
    "nvidia-persistenced",
    "nv-fabricmanager",
    "nvidia-imex",
    "Xorg",
)
# How the names of the Slurm jobs begin that the collection starts itself.
SLURM_JOB_PREFIX = "gpu_cluster_readiness"
_MOST_NAMED = 3


def process_reason(processes: Iterable[DeviceProcess], resident: Sequence[str]) -> str | None:
    """Why these processes on the accelerators make the node busy. `resident` holds shell patterns."""
    foreign = [
        f"{process.name or 'a process'} (pid {process.pid})"
        for process in processes
        if not any(fnmatch.fnmatchcase(process.name, pattern) for pattern in resident)
    ]
    return f"accelerators are in use by {_some(foreign)}" if foreign else None


def allocation_reason(slurm: Slurm | None, own_job: str | None) -> str | None:
    if slurm is None:
        return None
    if slurm.problem:
        return f"slurmd runs, but Slurm cannot say whether the node has a job: {slurm.problem}"
    others = [job for job in slurm.jobs if job.id != own_job and not job.name.startswith(SLURM_JOB_PREFIX)]
    foreign = [f"{job.id} of {job.user}" for job in others]
    return f"Slurm has allocated the node to job {_some(foreign)}" if foreign else None


def in_service_reason(slurm: Slurm | None, own_job: str | None) -> str | None:
    """Why a node that is idle now must still not be loaded: Slurm could give it a job."""
    if slurm is None or not slurm.takes_jobs or any(job.id == own_job for job in slurm.jobs):
        return None
    return f"Slurm may start a job at any moment (state {slurm.state}); drain, reserve or allocate the node first"


def _some(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
