"""Which nodes are busy, and the options with which a module checks that again on the node."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ..module_utils import _busy as rules
from ..module_utils._lock import Lease
from ._finding import Check, Finding, Remedy
from ._judging import run_rule
from ._model import Node, Run

IDLE = Check(
    "node.idle",
    title="Nobody else is using the node",
    reads="the accelerator tool's process list, scontrol, squeue and /run/gpu_cluster_readiness/lock.json",
    rule="Warns, and makes the node `busy`, if an accelerator has a process other than a resident daemon, if Slurm has "
    "given the node to someone else, or if another run holds it. A node on which Slurm may start a job is not loaded.",
)
_WAIT = Remedy("rerun", "wait for the work to end, or drain the node, then run again.")
_WAIT_FOR_RUN = Remedy("rerun", "wait for that run. If it is dead, set readiness_take_over.")
_HAS_LEASE = "has_lease"


def guard_args(run: Run, node: Node) -> dict[str, Any]:
    """The options of the `_guard` fragment, for every order that changes or loads a node."""
    node.data[_HAS_LEASE] = True
    return {
        "ignore_busy": node.variables["readiness_ignore_busy"],
        "resident_processes": _resident_processes(node),
        "slurm_job_id": _slurm_job_id(node),
        "lease": lease_args(run, node),
    }


def lease_args(run: Run, node: Node) -> dict[str, Any]:
    held = node.inspected and node.facts.activity.lease
    return {
        "run": run.id,
        "owner": f"{os.environ.get('USER') or os.getuid()}@{socket.gethostname()}, since {run.started_at:%H:%M} UTC",
        # Stages run in workers, which are children of ansible-playbook.
        "process": f"{_process_space()} {os.getppid()}",
        "duration_s": node.variables["readiness_lease_s"],
        "replaces": held.run if held and _is_abandoned(held, node) else None,
    }


def has_lease_to_release(run: Run, node: Node) -> bool:
    """This run's, or one that a dead run left."""
    held = node.inspected and node.facts.activity.lease
    return not run.check_mode and bool(node.data.get(_HAS_LEASE) or (held and _is_abandoned(held, node)))


def mark_busy(node: Node, reason: str) -> None:
    """For a module's reply that says `busy`. The node stays busy for the rest of the run."""
    if not node.busy:
        node.busy = reason
        node.inspection_findings = [finding for finding in node.inspection_findings if finding.check != IDLE.id]
        node.inspection_findings.append(_finding(node))


def keep_load_off_slurm_nodes(run: Run) -> None:
    """Call before planning a load. A node that is idle but in Slurm's service may be changed, but not loaded."""
    for node in run.accelerator_nodes:
        reason = rules.in_service_reason(node.facts.activity.slurm, _slurm_job_id(node))
        if reason and not node.variables["readiness_ignore_busy"]:
            mark_busy(node, reason)


@run_rule
def _idle(run: Run) -> Iterator[tuple[Node, Finding]]:
    for node in run.accelerator_nodes:
        node.busy = node.busy or _held_by_another_run(run, node) or _usage(node)
        if node.busy or node.facts.gpu.devices:
            yield node, _finding(node)


def _finding(node: Node) -> Finding:
    if node.busy:
        return IDLE.warned(node.busy, "idle", _WAIT_FOR_RUN if node.busy.startswith("another run") else _WAIT)
    if node.variables["readiness_ignore_busy"]:
        return IDLE.not_applicable("readiness_ignore_busy is set")
    return IDLE.passed("idle", "idle")


def _usage(node: Node) -> str | None:
    if node.variables["readiness_ignore_busy"]:
        return None
    processes = [process for device in node.facts.gpu.devices for process in device.processes]
    allocation = rules.allocation_reason(node.facts.activity.slurm, _slurm_job_id(node))
    return allocation or rules.process_reason(processes, _resident_processes(node))


def _held_by_another_run(run: Run, node: Node) -> str | None:
    held = node.facts.activity.lease
    return held.describe() if held and held.run != run.id and not _is_abandoned(held, node) else None


def _is_abandoned(lease: Lease, node: Node) -> bool:
    space, _space, pid = lease.process.rpartition(" ")
    if space == _process_space() and pid.isdecimal() and not _is_running(int(pid)):
        return True
    return bool(node.variables["readiness_take_over"])


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Sends nothing; it only asks whether the process exists.
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


@cache
def _process_space() -> str:
    """Names the set of process ids that this controller sees. Those of another machine or container mean nothing."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    return socket.gethostname()


def _resident_processes(node: Node) -> list[str]:
    return [*rules.RESIDENT_PROCESSES, *node.variables["readiness_resident_processes"]]


def _slurm_job_id(node: Node) -> str | None:
    return node.variables["readiness_slurm_job_id"] or os.environ.get("SLURM_JOB_ID")
