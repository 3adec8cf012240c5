"""Notes of the clock locks that we set. The driver has no way to read a lock back.

A lock lasts until the driver is unloaded, so a note names the boot and the driver's load, and is void after either.
"""

from __future__ import annotations

import shlex

from .._base.host import Host
from .._base.paths import RUN_DIR
from .setting import Action, quoted_path

UNLOCKED = "not locked"
DRIVER_MODULE = "/sys/module/nvidia"
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_NOTE = f"{RUN_DIR}/clock-lock-"


def read_notes(host: Host) -> dict[str, str]:
    """The state of each GPU, by bus address, that has a valid note."""
    notes = {path[len(_NOTE) :]: (host.read(path) or "").partition("\n") for path in host.glob(f"{_NOTE}*")}
    return {address: state for address, (state, _newline, stamp) in notes.items() if stamp == _stamp(host)}


def _stamp(host: Host) -> str:
    # sysfs gives a module's folder a new inode number each time the module is loaded.
    module = host.stat(DRIVER_MODULE)
    return f"{host.read(_BOOT_ID)} {module.st_ino if module else None}"


class WriteNote(Action):
    def __init__(self, address: str, state: str) -> None:
        self.path = _NOTE + address
        self.state = state

    def run(self, host: Host) -> None:
        if self.state == UNLOCKED:
            host.remove_with_drafts(self.path)
        else:
            host.write_file(self.path, f"{self.state}\n{_stamp(host)}\n")

    def shell(self, host: Host) -> str:
        stamp = f'"$(cat {quoted_path(host, _BOOT_ID)}) $(stat -c %i {quoted_path(host, DRIVER_MODULE)})"'
        write = f"printf '%s\\n' {shlex.quote(self.state)} {stamp} > {quoted_path(host, self.path)}"
        return f"mkdir -p {quoted_path(host, RUN_DIR)} && {write}"
