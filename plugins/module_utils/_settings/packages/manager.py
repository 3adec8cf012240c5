"""What every package manager can do, through its command line: the node's Python may lack its bindings."""

from __future__ import annotations

import contextlib
import fcntl
import re
import shutil
import struct
import time
from dataclasses import dataclass, field
from typing import Callable, ClassVar, Iterable, Mapping, Optional, Sequence, TypeVar

from ..._base.errors import SettingError
from ..._base.host import Host
from ..._base.paths import STATE_DIR
from ..._base.process import FAILED, CommandResult

SCRATCH = f"{STATE_DIR}/downloads"
NETWORK_TIMEOUT_S = 20  # for one connection that says nothing
_LOCK_POLL_S = 1.0
_FLOCK = struct.Struct("hhqqi4x")
_ENVIRONMENT = {
    "DEBIAN_FRONTEND": "noninteractive",
    "APT_LISTCHANGES_FRONTEND": "none",
    # Unattended, needrestart restarts every service that has an outdated library, whoever replaced that.
    "NEEDRESTART_SUSPEND": "1",
    "NEEDRESTART_MODE": "l",
}

Request = Mapping[str, Optional[str]]  # a version for each name, or None for the manager's choice
Done = TypeVar("Done")


class ManagerLockedError(SettingError):
    """Another process has the manager's lock, so the command did nothing."""


class UnresolvedError(SettingError):
    """The manager finds no way to install a request. The message has its words."""


@dataclass(frozen=True)
class Package:
    name: str
    arch: str
    version: str

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.arch


@dataclass
class PackageDatabase:
    installed: list[Package] = field(default_factory=list)  # wholly or in part
    unfinished: list[Package] = field(default_factory=list)
    leftovers: list[Package] = field(default_factory=list)  # removed but for their configuration files
    held: list[Package] = field(default_factory=list)

    def find(self, name: str) -> Package | None:
        return next((package for package in self.installed if package.name == name), None)


@dataclass
class PackagePlan:
    adds: list[Package] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)  # installed packages that it upgrades, replaces or removes


class PackageManager:
    tool: ClassVar[str]
    database_tool: ClassVar[str]
    lock_files: ClassVar[Sequence[str]]
    names: ClassVar[Mapping[str, Sequence[str]]]  # the packages of each part
    siblings: ClassVar[Sequence[str]]  # what perftest needs of libibverbs' source package, often in the same version
    locked: ClassVar[str]  # a pattern for what it says when another process has its lock
    can_preview: ClassVar[bool] = False  # whether `plan` writes nothing, not even a log

    def __init__(self, host: Host, timeout_s: float) -> None:
        # Without the benchmarks' own folders: their libraries could break the manager, and its scripts.
        self.host = Host(host.root, host.timeout_s)
        self.timeout_s = timeout_s

    def database(self) -> PackageDatabase:
        raise NotImplementedError

    def refresh(self) -> str:
        """Fetch the package lists. Returns what went wrong, if anything: the other repositories may be enough."""
        raise NotImplementedError

    def versions(self, name: str) -> list[str]:
        """Those that the repositories offer, the newest first."""
        raise NotImplementedError

    def plan(self, request: Request) -> PackagePlan:
        raise NotImplementedError

    def download(self, request: Request) -> list[str]:
        """Fetch all that the request adds, and return the files."""
        raise NotImplementedError

    def contents(self, file: str) -> list[str]:
        raise NotImplementedError

    def install(self, request: Request) -> None:
        raise NotImplementedError

    def dependents(self, packages: Sequence[Package]) -> dict[str, list[str]]:
        """For each by name, the installed packages that need it."""
        raise NotImplementedError

    def remove(self, packages: Sequence[Package], keep_configuration: Sequence[str]) -> None:
        """Only these, and not at all if another package needs one."""
        raise NotImplementedError

    def require_unlocked(self) -> None:
        """While another process works on the database, it looks unfinished."""
        for path in self.lock_files:
            with contextlib.suppress(OSError), open(self.host.path(path), "rb") as file:
                answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
                kind, *_range, pid = _FLOCK.unpack(answer)
                if kind != fcntl.F_UNLCK:
                    raise ManagerLockedError(f"{self.host.read(f'/proc/{pid}/comm') or 'a process'} holds {path}")

    def resume(self) -> None:
        """Do what is still due after an interrupted transaction, once no package is unfinished."""

    def automatic(self) -> list[str] | None:
        """The names that are marked as mere dependencies. None if the manager does not say."""
        return None

    def ask(self, *argv: str) -> CommandResult:
        result = self.host.run(argv, self.timeout_s, _ENVIRONMENT)
        if result.problem == FAILED and re.search(self.locked, result.stdout + result.stderr):
            raise ManagerLockedError(self.complaint(result))
        return result

    def require(self, *argv: str) -> str:
        result = self.ask(*argv)
        if not result.ok:
            raise SettingError(self.complaint(result))
        return result.stdout

    def complaint(self, result: CommandResult) -> str:
        said = brief((result.stderr.strip() or result.stdout).splitlines())
        return f"{result.argv[0]} says: {said}" if said and result.problem == FAILED else result.reason

    def unresolved(self, result: CommandResult) -> SettingError:
        return (UnresolvedError if result.problem == FAILED else SettingError)(self.complaint(result))


def brief(lines: Iterable[str]) -> str:
    """On one line, without the password that a repository's address may hold."""
    said = " ".join(" ".join(dict.fromkeys(lines)).split())
    said = re.sub(r"://[^/\s]*@", "://", said)
    return (said if len(said) <= 600 else f"{said[:300]} ... {said[-300:]}").rstrip(".")


def names_of(packages: Iterable[Package]) -> list[str]:
    return sorted({package.name for package in packages})


def when_unlocked(work: Callable[[], Done], wait_s: float) -> Done:
    """Each try starts afresh, since the lock's holder may have installed or removed anything."""
    deadline = time.monotonic() + wait_s
    while True:
        try:
            return work()
        except ManagerLockedError as error:
            if time.monotonic() >= deadline:
                raise SettingError(
                    f"the package manager is in use ({error}). Run again when that has ended, which for "
                    "automatic updates after a first boot can take some minutes"
                ) from error
        time.sleep(_LOCK_POLL_S)


def remove_scratch(host: Host) -> None:
    shutil.rmtree(host.path(SCRATCH), ignore_errors=True)
    host.remove_empty_dir(STATE_DIR)
