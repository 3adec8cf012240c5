"""Running daemons, found in procfs so that one in a container counts too."""

from __future__ import annotations

import re
from typing import Iterator

from .._base.host import Host

_COMM_LENGTH = 15


def find_processes(host: Host, *names: str) -> dict[str, int]:
    """The lowest process id for each of `names` that is running."""
    wanted = {name[:_COMM_LENGTH]: name for name in names}
    found: dict[str, int] = {}
    for pid in sorted(map(int, filter(str.isdigit, host.list_dir("/proc")))):
        name = wanted.get(host.read(f"/proc/{pid}/comm") or "")
        if name:
            found.setdefault(name, pid)
    return found


def ancestors(host: Host, pid: int | None) -> Iterator[str]:
    """The names of the process's parent, of that one's parent, and so on."""
    seen = {pid}
    parent = _name_and_parent(host, pid)[1]
    while parent and parent not in seen:
        seen.add(parent)
        name, parent = _name_and_parent(host, parent)
        yield name


def _name_and_parent(host: Host, pid: int | None) -> tuple[str, int]:
    # A name may itself hold spaces and brackets.
    fields = re.match(r"\d+ \((.*)\) \S (\d+) ", host.read(f"/proc/{pid}/stat") or "", re.DOTALL)
    return (fields[1], int(fields[2])) if fields else ("", 0)
