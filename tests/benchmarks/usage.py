"""The time and memory that a command uses, with all that it starts."""

import contextlib
import ctypes
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

_SET_CHILD_SUBREAPER = 36
_SAMPLE_EVERY_S = 1


@dataclass
class Usage:
    returncode: int | None = None
    wall_s: float = 0
    cpu_s: float = 0
    main_mb: float = 0  # the peak resident size of the command's own process
    largest_mb: float = 0  # the same, of whichever process was largest
    total_mb: float = 0  # the largest sum seen; pages that processes share count once


def measure(command, log, **how):
    # Benchmarks detach themselves on the nodes. This keeps them our descendants, so that they are counted.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    usage, started, sampled = Usage(), time.monotonic(), 0
    with open(log, "w") as output:
        main = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **how)
    while main.returncode is None:
        pid, status, used = os.wait4(-1, os.WNOHANG)
        if pid:
            usage.cpu_s += used.ru_utime + used.ru_stime
            usage.largest_mb = max(usage.largest_mb, used.ru_maxrss / 1024)
            main.returncode = os.waitstatus_to_exitcode(status) if pid == main.pid else None
        elif time.monotonic() - sampled > _SAMPLE_EVERY_S:
            usage.main_mb = max(usage.main_mb, _mb(main.pid, "status", "VmHWM"))
            usage.total_mb = max(usage.total_mb, sum(_mb(pid, "smaps_rollup", "Pss") for pid in _descendants()))
            sampled = time.monotonic()
        else:
            time.sleep(0.05)
    usage.returncode, usage.wall_s = main.returncode, time.monotonic() - started
    return usage


def _descendants(pid="self"):
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                yield child
                yield from _descendants(child)


def _mb(pid, file, name):
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{name}:\s+(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE):
            return int(found[1]) / 1024
    return 0
