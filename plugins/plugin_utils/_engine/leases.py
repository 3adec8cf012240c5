"""Which nodes are busy, and the options with which a module checks that again on the node."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from ...module_utils._guard import busy as rules
from ...module_utils._probes.lease import Lease
from ...module_utils._vendors.base import Accelerator
from .._model.busy import Busy
from .._model.calls import Call
from .._model.run import Node, Run
from .ansible_internals import playbook_pid

RELEASE = Call("internal_release", dict)


def guard_args(run: Run, node: Node) -> dict[str, Any]:
    """The options of the `_guard` fragment, for every call that changes or loads a node."""
    node.has_lease |= not run.check_mode
    return {
        "ignore_busy": node.options.ignore_busy,
        "resident_processes": _resident_processes(node),
        "slurm_job_id": _slurm_job_id(node),
        "cordoned": node.in_kubernetes is not None and not node.in_kubernetes.against_load(),
        "lease": lease_args(run, node),
    }


def lease_args(run: Run, node: Node) -> dict[str, Any]:
    held = node.inspected and node.facts.activity.lease
    return {
        "run": run.id,
        "owner": f"{os.environ.get('USER') or os.getuid()}@{socket.gethostname()}, since {run.started_at:%H:%M} UTC",
        "process": f"{_process_space()} {playbook_pid()}",
        "duration_s": node.options.lease_s,
        "replaces": held.run if held and held.run != run.id and _is_abandoned(held, node) else None,
    }


def has_lease_to_release(run: Run, node: Node) -> bool:
    """This run's, or one that a dead run left."""
    held = node.inspected and node.facts.activity.lease
    return node.has_lease or bool(held and not run.check_mode and held.run != run.id and _is_abandoned(held, node))


def has_dead_load(run: Run, node: Node) -> bool:
    """A run that is alive renews its lease for as long as it loads the node."""
    if node.inspected is None or node.is_absent or not (node.facts.is_privileged and node.facts.activity.own_loads):
        return False
    held = node.facts.activity.lease
    return held is None or (held.run != run.id and _is_abandoned(held, node))


def send_release(run: Run, node: Node, remove_files: bool = False) -> None:
    node.send(RELEASE, {"lease": lease_args(run, node), "remove_files": remove_files}, 3 * node.options.probe_timeout)
    node.has_lease = False


def keep_load_off_nodes_in_service(run: Run) -> None:
    """Call before planning a load. An idle node that a scheduler may give work can be changed, but not loaded."""
    for node in (node for node in run.accelerator_nodes if not node.options.ignore_busy):
        if reason := rules.in_service_reason(node.facts.activity.slurm, _slurm_job_id(node)):
            node.mark_busy(Busy("work", reason))
        if node.in_kubernetes and (busy := node.in_kubernetes.against_load()):
            node.mark_busy(busy)


def busy_by_facts(run: Run, node: Node) -> Busy | None:
    held = node.facts.activity.lease
    if held and held.run != run.id and not _is_abandoned(held, node):
        return Busy("other_run", held.describe())
    if node.options.ignore_busy:
        return None
    processes = [process for device in node.facts.gpu.devices for process in device.processes]
    allocation = rules.allocation_reason(node.facts.activity.slurm, _slurm_job_id(node))
    reason = allocation or rules.process_reason(processes, _resident_processes(node))
    if reason:
        return Busy("work", reason)
    return node.in_kubernetes.work() if node.in_kubernetes else None


def has_work(node: Node, devices: Iterable[Accelerator]) -> bool:
    """Whether they have a process other than a resident daemon."""
    processes = (process for device in devices for process in device.processes)
    return rules.process_reason(processes, _resident_processes(node)) is not None


def _is_abandoned(lease: Lease, node: Node) -> bool:
    space, _space, pid = lease.process.rpartition(" ")
    # The plays of one playbook run one after another, so a run of an earlier one is over too.
    if space == _process_space() and pid.isdecimal() and (int(pid) == playbook_pid() or not _is_running(int(pid))):
        return True
    return bool(node.options.take_over)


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
    return [*rules.RESIDENT_PROCESSES, *node.options.resident_processes]


def _slurm_job_id(node: Node) -> str | None:
    return node.options.slurm_job_id or os.environ.get("SLURM_JOB_ID")
