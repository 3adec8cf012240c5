"""The node's daemons. Those that run are found in procfs, so that one in a container counts too."""

from __future__ import annotations

import re
from typing import Iterator

from .._base.host import Host
from .._base.paths import UNIT_DIR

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


def is_enabled(host: Host, unit: str) -> bool:
    """Whether systemd starts a unit at boot, as its folders say."""
    is_masked = host.read_link(f"{UNIT_DIR}/{unit}") == "/dev/null"
    # systemd goes by the link's name, wherever it points.
    return not is_masked and any(unit in host.list_dir(wants) for wants in host.glob(f"{UNIT_DIR}/*.wants"))
