"""Processes that wait in the kernel and do not move, so that not even SIGKILL ends them."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass

from .._base.host import Host

SECOND_LOOK_S = 5
_MOST_LISTED = 50
_KERNEL_THREAD = 0x00200000  # PF_KTHREAD; some drivers' threads idle in state D
# The name, the state, the flags and the number of threads. A name may itself hold spaces and brackets.
_STAT = re.compile(r"\d+ \((.*)\) ([DZ])(?: \S+){5} (\d+)(?: \S+){10} (\d+) ", re.DOTALL)


@dataclass
class StuckProcess:
    pid: int
    name: str
    switches: int  # how often it has left a CPU, which stays the same only if it has not run


def probe(host: Host) -> list[StuckProcess]:
    """Every write to a disk waits in that state for a moment, so those that are found are looked at again."""
    pids = sorted(map(int, filter(str.isdigit, host.list_dir("/proc"))))
    waiting = list(filter(None, (_waiting(host, pid) for pid in pids)))
    if waiting:
        time.sleep(SECOND_LOOK_S)
    return [process for process in waiting if _waiting(host, process.pid) == process][:_MOST_LISTED]


def _waiting(host: Host, pid: int) -> StuckProcess | None:
    fields = _STAT.match(host.read(f"/proc/{pid}/stat") or "")
    # A zombie holds nothing, unless one of its threads cannot end.
    if not fields or int(fields[3]) & _KERNEL_THREAD or (fields[2] == "Z" and int(fields[4]) < 2):
        return None
    statuses = host.glob(f"/proc/{pid}/task/*/status") if fields[2] == "Z" else [f"/proc/{pid}/status"]
    text = "\n".join(host.read(path) or "" for path in statuses)
    if not re.search(r"^State:\s+D", text, re.MULTILINE):
        return None
    return StuckProcess(pid, fields[1], sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", text))))
