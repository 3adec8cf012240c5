"""Undoes what can be undone without the record of original values."""

from __future__ import annotations

from .._guard.guard import Guard
from . import leftovers
from .clock_lock import UNLOCKED, read_notes
from .gpu_clocks import GpuClocks, SetLock


def sweep(guard: Guard, check_mode: bool) -> list[str]:
    """Returns what was removed."""
    host = guard.host
    locks = [] if GpuClocks.name in leftovers.recorded_settings(host) else sorted(read_notes(host))
    files = leftovers.find(host)
    if (locks or files) and not check_mode:
        with guard.changing():
            for address in locks:
                SetLock(host, address, UNLOCKED).run(host)
            for path in files:
                leftovers.remove(host, path)
    return [*(f"the clock lock of {address}" for address in locks), *files]
