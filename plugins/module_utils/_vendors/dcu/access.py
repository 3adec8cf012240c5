"""Who may open the device files that a DCU job needs."""

from __future__ import annotations

import stat
from dataclasses import dataclass, field
from typing import Sequence

from ..._base.host import Host
from ..._probes.pci import DEVICES

COMPUTE_DEVICE = "/dev/kfd"


@dataclass
class DeviceFile:
    path: str
    exists: bool = False
    is_open_to_all: bool = False
    group: str | None = None  # if that group may read and write it
    users: list[str] | None = field(default_factory=list)  # the group's members; None if they cannot be listed


def probe(host: Host, pci_addresses: Sequence[str]) -> list[DeviceFile]:
    render_nodes = [
        path.rpartition("/")[2] for at in pci_addresses for path in host.glob(f"{DEVICES}/{at}/drm/renderD*")
    ]
    optional = ["/dev/mkfd"] if host.exists("/dev/mkfd") else []
    groups: dict[int, tuple[str, list[str] | None]] = {}
    files = []
    for path in (COMPUTE_DEVICE, *optional, *(f"/dev/dri/{name}" for name in render_nodes)):
        status = host.stat(path)
        file = DeviceFile(path, status is not None, status is not None and _allows(status.st_mode, stat.S_IRWXO))
        if status and not file.is_open_to_all and _allows(status.st_mode, stat.S_IRWXG):
            if status.st_gid not in groups:
                groups[status.st_gid] = _group(host, status.st_gid)
            file.group, file.users = groups[status.st_gid]
        files.append(file)
    return files


def _allows(mode: int, who: int) -> bool:
    read_and_write = who & 0o666
    return mode & read_and_write == read_and_write


def _group(host: Host, gid: int) -> tuple[str, list[str] | None]:
    """Through getent, since a cluster's users usually come from a directory service."""
    fields = host.run(["getent", "group", str(gid)]).stdout.strip().split(":")
    if len(fields) != 4:
        return str(gid), None
    passwd = [line.split(":") for line in (host.read("/etc/passwd") or "").splitlines()]
    primary = [user[0] for user in passwd if user[3:4] == [str(gid)]]
    return fields[0], sorted({*filter(None, fields[3].split(",")), *primary})
