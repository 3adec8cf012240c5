"""What is mounted, what should be, and how full the local disks are."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass

from .._base.host import Host
from .._base.problem import Problem, parse_result
from .._base.text import ParseError, clean

_NOT_DISKS = {"tmpfs", "devtmpfs", "squashfs", "iso9660", "efivarfs", "erofs"}
_CONTAINER_MOUNTS = re.compile(r"/(proc|sys|dev|run|snap|var/lib/(docker|kubelet|containerd|containers))/")
_DF_ROW = re.compile(r"^.*?\s(\d+)\s+\d+\s+(\d+)\s+(\d+)%\s+(/.*)$", re.MULTILINE)


@dataclass
class Disk:
    mount_point: str
    used_percent: int
    free_mib: int
    inodes_used_percent: int | None = None  # None where the file system has no fixed number


@dataclass
class Mount:
    type: str
    read_only: bool


def read_mounts(host: Host) -> dict[str, Mount]:
    return {
        row[1]: Mount(row[2], "ro" in row[3].split(","))
        for row in _rows(host, "/proc/mounts")
        if len(row) >= 4 and (row[1] == "/dev/shm" or not _CONTAINER_MOUNTS.match(row[1]))
    }


def read_fstab(host: Host, disks: list[Disk]) -> dict[str, bool]:
    """Whether each file system that the boot should mount is mounted. The devices' names may hold passwords."""
    mounted = {row[1] for row in _rows(host, "/proc/mounts")}
    elsewhere = mounted - {disk.mount_point for disk in disks} - {"/"}

    def is_mounted(point: str) -> bool:
        # The kernel lists where a link leads. Looking for links on a network mount could block for ever.
        is_local = not any(point.startswith(f"{other}/") for other in elsewhere)
        return point in mounted or (is_local and host.resolve(point) in mounted)

    points = [
        posixpath.normpath(row[1])
        for row in _rows(host, "/etc/fstab")
        if row[1].startswith("/") and not {"swap", "ignore", "noauto"} & set(",".join(row[2:4]).split(","))
    ]
    return {point: is_mounted(point) for point in points}


def _rows(host: Host, path: str) -> list[list[str]]:
    """Of a file in the format of fstab(5), which writes a space in a name as an octal escape."""
    rows = (line.split() for line in (host.read(path) or "").splitlines())
    return [
        [re.sub(r"\\([01][0-7]{2})", lambda code: chr(int(code[1], 8)), word) for word in row]
        for row in rows
        if len(row) >= 2 and not row[0].startswith("#")
    ]


def read_disks(host: Host, mounts: dict[str, Mount], problems: list[Problem]) -> list[Disk]:
    # Local file systems only, and in a child: asking a dead network mount would block for ever.
    space, inodes = host.run_all([["df", "-P", unit, "-l"] for unit in ("-k", "-i")])
    for result in (space, inodes):
        if result.returncode == 1 and result.stdout.strip():
            result.problem = None  # one unreadable mount, such as a user's FUSE folder
    disks = parse_result(space, _parse_df, "disks", problems) or []
    used = parse_result(inodes, _parse_inodes, "inodes", problems) or {}
    for disk in disks:
        disk.inodes_used_percent = used.get(disk.mount_point)
    writable = {point for point, mount in mounts.items() if not mount.read_only and mount.type not in _NOT_DISKS}
    return [disk for disk in disks if disk.mount_point in writable or disk.mount_point == "/"]


def _parse_df(text: str) -> list[Disk]:
    rows = _DF_ROW.findall(clean(text))
    if not rows:
        raise ParseError("df listed no file system")
    return [Disk(point, int(percent), int(free) // 1024) for _size, free, percent, point in rows]


def _parse_inodes(text: str) -> dict[str, int]:
    """A file system that makes its inodes as it needs them, such as btrfs, has a dash for the share."""
    if "Inodes" not in text:
        raise ParseError("df listed no inodes")
    return {point: int(percent) for _size, _free, percent, point in _DF_ROW.findall(clean(text))}
