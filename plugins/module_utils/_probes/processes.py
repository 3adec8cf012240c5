"""Running daemons, found in procfs so that one in a container counts too."""

from __future__ import annotations

from .._host import Host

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
