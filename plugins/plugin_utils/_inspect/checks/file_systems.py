"""Room on the local disks, and what must be mounted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....module_utils._base.problem import problem_with
from ..._model.finding import Check, Finding, Remedy, Status
from ..._model.history import failed_parts, last_inspected
from ..._model.rules import node_check, rule_for
from ..._model.run import Node, Run

_SYSTEM_DISKS = ("/", "/var", "/tmp", "/var/log", "/var/tmp")


def _fullness(check: Check, node: Node, mount_point: str, percent: int, remedy: Remedy) -> Finding:
    limits = node.options.thresholds
    is_critical = mount_point in _SYSTEM_DISKS and percent >= limits.disk_fail_percent
    status: Status = "fail" if is_critical else "warn" if percent >= limits.disk_warn_percent else "pass"
    return check.finding(status, f"{percent}% used", f"under {limits.disk_warn_percent:g}%", remedy, mount_point)


@node_check(
    "host.disk_space",
    title="Local disks have room",
    reads="df -P -k -l",
    rule="Warns from `disk_warn_percent` (85, as facebookresearch/gcm). The disks of /, /var and /tmp fail from "
    "`disk_fail_percent` (98, this project's choice).",
)
def disk_space(check: Check, node: Node) -> Iterator[Finding]:
    if problem := problem_with("disks", node.facts.host.problems):
        yield check.unreadable(problem)
    for disk in node.facts.host.disks:
        yield _fullness(check, node, disk.mount_point, disk.used_percent, Remedy("configure", "free space on it."))


@node_check(
    "host.inodes",
    title="Local disks have room for more files",
    reads="df -P -i -l",
    rule="As `host.disk_space`, for the share of inodes in use. A file system without a fixed number is left out.",
)
def inodes(check: Check, node: Node) -> Iterator[Finding]:
    problems = node.facts.host.problems
    if (problem := problem_with("inodes", problems)) and not problem_with("disks", problems):
        yield check.unreadable(problem)
    remedy = Remedy("configure", "remove files from it; `du --inodes -x` shows which folders hold the most.")
    for disk in node.facts.host.disks:
        if disk.inodes_used_percent is not None:
            yield _fullness(check, node, disk.mount_point, disk.inodes_used_percent, remedy)


@node_check(
    "host.mounts",
    title="The required file systems are mounted",
    reads="/proc/mounts",
    rule="Fails for a mount point in `readiness_expect.mounts` with nothing mounted on it.",
)
def mounts(check: Check, node: Node) -> Iterator[Finding]:
    remedy = Remedy("configure", "mount it, and make sure that it is mounted at boot.")
    for point in node.options.expect.mounts or ():
        mount = node.facts.host.mounts.get(point.rstrip("/") or "/")
        yield check.required(bool(mount), mount.type if mount else "not mounted", "mounted", remedy, component=point)


FSTAB = Check(
    "host.fstab",
    title="What /etc/fstab lists is mounted",
    reads="/etc/fstab and /proc/mounts",
    rule="Fails for an entry that is not mounted, if it was in the last run or is on most other nodes of the pool. Any "
    "other warns, unless no guest of a pool has it, since an image often lists a disk that only some machines have. "
    "Swap and entries with `noauto` are left out.",
    scope="pool",
)


@rule_for(FSTAB)
def fstab(run: Run) -> Iterator[tuple[Node, Finding]]:
    for nodes in run.pools.values():
        mounted = Counter(point for node in nodes for point, is_there in node.facts.host.fstab.items() if is_there)
        yield from ((node, it) for node in nodes for it in _entries(run, node, mounted, len(nodes) - 1))


def _entries(run: Run, node: Node, mounted: Counter[str], peers: int) -> Iterator[Finding]:
    remedy = Remedy("configure", "mount it with `mount -a`, or take it out of /etc/fstab.")
    earlier, failed = last_inspected(run, node), failed_parts(run, node, FSTAB)
    for point, is_mounted in node.facts.host.fstab.items():
        if is_mounted:
            yield FSTAB.passed("mounted", "mounted", component=point)
        elif 2 * mounted[point] > peers or point in failed or (earlier and earlier.facts.host.fstab.get(point)):
            yield FSTAB.failed("not mounted", "mounted", remedy, component=point)
        elif mounted[point] or not node.facts.host.is_virtual_machine:
            yield FSTAB.warned("not mounted", "mounted", remedy, component=point)
