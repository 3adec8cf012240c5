"""Adds the missing parts: plan, download, look inside, record, install, read back."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any, Iterator, Sequence

from ..._base.errors import SettingError
from ..._base.host import Host
from ..._guard.guard import Guard
from . import record, rules
from .choice import PackageChoice, RefusedError, choose
from .detection import manager_of
from .manager import (
    SCRATCH,
    ManagerLockedError,
    PackageDatabase,
    PackageManager,
    UnresolvedError,
    names_of,
    remove_scratch,
)
from .parts import PARTS, PERFTEST, VERBS, lacking
from .record import AddedPackage, PackagesRecord

_REPOSITORY_ADVICE = (
    "Give the node a repository or proxy that it can reach and that has these packages, or install them yourself"
)


@dataclass
class Installation:
    """Its results stand even if `run` raises."""

    guard: Guard
    wanted: Sequence[str]
    timeout_s: float
    changed: bool = False
    added: list[str] = field(default_factory=list)
    is_resolved: bool = True  # whether `added` has the dependencies too, which a preview cannot always tell
    _shortfall: str | None = None  # why perftest is left out

    def run(self, check_mode: bool) -> None:
        host = self.guard.host
        self._shortfall = None
        if not self._missing() and not record.load(host).unfinished_parts:
            return
        manager = manager_of(host, self.timeout_s)
        manager.require_unlocked()
        if check_mode:
            self._preview(manager)
        else:
            self._install(manager)
        if self._shortfall:
            raise SettingError(self._shortfall)

    def result(self) -> dict[str, Any]:
        return {"changed": self.changed, "added": self.added, "is_resolved": self.is_resolved}

    def _missing(self) -> list[str]:
        return [part for part in lacking(self.guard.host) if part in self.wanted]

    def _preview(self, manager: PackageManager) -> None:
        database, stored = manager.database(), record.load(manager.host)
        _require_no_unfinished(database, stored)
        names = _names(manager, database, self._missing(), stored.unfinished_parts)
        if manager.can_preview and not stored.unfinished_parts:
            with contextlib.suppress(UnresolvedError):  # Fresh lists may have what these lack.
                self.added = names_of(self._choose(manager, database, names, "").plan.adds)
        if not self.added:
            self.added, self.is_resolved = sorted({*names, *names_of(database.unfinished)}), False
        self.changed = True

    def _install(self, manager: PackageManager) -> None:
        with contextlib.ExitStack() as clean_up:
            with self.guard.changing():
                interrupted = record.load(manager.host).unfinished_parts
                self.changed |= bool(interrupted)
                database = _repair(manager)
                parts = [part for part in PARTS if part in (*self._missing(), *interrupted)]
                names = _names(manager, database, parts, interrupted)
                if not names:
                    _settle(manager, [])
                    return
                clean_up.enter_context(_scratch(manager.host))
                choice = self._prepare(manager, database, names, interrupted)
            # A job may have started during the download.
            with self.guard.changing():
                self._commit(manager, database, choice, parts)
        still = [part for part in self._missing() if not (part == PERFTEST and self._shortfall)]
        if still:
            raise SettingError(f"the new packages did not bring {', '.join(still)}. Install that yourself")

    def _choose(
        self, manager: PackageManager, database: PackageDatabase, names: list[str], trouble: str
    ) -> PackageChoice:
        has_library = VERBS not in (*lacking(self.guard.host), *record.load(manager.host).unfinished_parts)
        stack = rules.stack_of(manager.host, database, has_library)
        try:
            return choose(manager, database, stack, names)
        except (RefusedError, UnresolvedError) as error:
            libraries = [name for name in names if name not in manager.names[PERFTEST]]
            # NCCL needs the libraries whether or not there is a perftest.
            with contextlib.suppress(RefusedError, UnresolvedError):
                if libraries and libraries != names:
                    choice = choose(manager, database, stack, libraries)
                    self._shortfall = _cannot(manager.names[PERFTEST], error, trouble)
                    return choice
            raise type(error)(_cannot(names, error, trouble)) from error

    def _prepare(
        self, manager: PackageManager, database: PackageDatabase, names: list[str], interrupted: list[str]
    ) -> PackageChoice:
        trouble = manager.refresh()
        choice = self._choose(manager, database, names, trouble)
        try:
            files = manager.download(choice.request)
        except ManagerLockedError:
            raise
        except SettingError as error:
            raise SettingError(f"cannot download {', '.join(names)}: {error}. {_REPOSITORY_ADVICE}") from error
        if len(files) != len(choice.plan.adds):
            raise SettingError(f"{manager.tool} fetched {len(files)} packages, not {len(choice.plan.adds)}; run again")
        paths = [path for file in files for path in manager.contents(file)]
        # A killed rpm leaves files that its database does not list.
        objection = rules.objection_to_files(manager.host, paths, may_overwrite=bool(interrupted))
        if objection:
            _require_unchanged(manager, database)
            raise SettingError(_cannot(names, RefusedError(objection), trouble))
        return choice

    def _commit(
        self, manager: PackageManager, before: PackageDatabase, choice: PackageChoice, parts: list[str]
    ) -> None:
        _require_unchanged(manager, before)
        earlier = record.load(manager.host)
        leftovers, ours = names_of(before.leftovers), {package.key: package for package in earlier.packages}
        adds = [AddedPackage(it.name, it.arch, it.version, it.name in leftovers) for it in choice.plan.adds]
        for package in adds:
            package.had_configuration = ours.pop(package.key, package).had_configuration
        record.save(manager.host, PackagesRecord([*ours.values(), *adds], parts))
        try:
            manager.install(choice.request)
        except ManagerLockedError:
            record.save(manager.host, earlier)  # What the lock's holder installs is not ours.
            raise
        except SettingError as error:
            self.changed = True
            _repair(manager)
            self.added = _settle(manager, adds)
            raise SettingError(f"installing {', '.join(choice.request)} failed: {error}") from error
        self.changed = True
        self.added = _settle(manager, adds)


def _names(
    manager: PackageManager, database: PackageDatabase, parts: Sequence[str], interrupted: Sequence[str]
) -> list[str]:
    """Never one that is installed: naming it would upgrade it, or mark it as wanted."""
    names: list[str] = []
    for part in dict.fromkeys([*parts, *interrupted]):
        absent = [name for name in manager.names[part] if not database.find(name)]
        if not absent and part not in interrupted:
            raise SettingError(
                f"the package {manager.names[part][0]} is installed, but files of it are missing. Reinstall it"
            )
        names += absent
    return list(dict.fromkeys(names))


def _cannot(names: Sequence[str], error: SettingError, trouble: str) -> str:
    start = f"cannot install {', '.join(names)}: {error}"
    if isinstance(error, RefusedError):
        return start
    return f"{start}. {f'The package lists could not be fetched: {trouble}. ' if trouble else ''}{_REPOSITORY_ADVICE}"


def _require_unchanged(manager: PackageManager, before: PackageDatabase) -> None:
    manager.require_unlocked()
    if set(manager.database().installed) != set(before.installed):
        raise ManagerLockedError("another process is installing packages")


def _require_no_unfinished(database: PackageDatabase, stored: PackagesRecord) -> None:
    ours = {package.key for package in stored.packages if stored.unfinished_parts}
    others = names_of(package for package in database.unfinished if package.key not in ours)
    if others:  # apt would run their scripts along with ours.
        raise SettingError(
            f"an earlier installation of {', '.join(others)} was left unfinished. Finish it with "
            "`dpkg --configure -a` or `apt-get --fix-broken install`, and run again"
        )


def _repair(manager: PackageManager) -> PackageDatabase:
    """Take out what an interrupted transaction of ours left half installed."""
    database, stored = manager.database(), record.load(manager.host)
    _require_no_unfinished(database, stored)
    if not stored.unfinished_parts:
        return database
    if database.unfinished:
        manager.remove(database.unfinished, [it.name for it in stored.packages if it.had_configuration])
    manager.resume()
    _settle(manager, [], stored.unfinished_parts)
    return manager.database()


def _settle(manager: PackageManager, adds: Sequence[AddedPackage], unfinished_parts: Sequence[str] = ()) -> list[str]:
    """Make the record say what is really there. Returns the names of those of `adds` that are."""
    installed = {package.key for package in manager.database().installed}
    arrived = sorted({package.name for package in adds if package.key in installed})
    automatic = set(arrived).intersection(manager.automatic() or ())
    packages = [package for package in record.load(manager.host).packages if package.key in installed]
    for package in packages:
        package.is_automatic |= package.name in automatic
    record.save(manager.host, PackagesRecord(packages, list(unfinished_parts)))
    return arrived


@contextlib.contextmanager
def _scratch(host: Host) -> Iterator[None]:
    remove_scratch(host)  # that of a killed run
    try:
        host.make_dirs(SCRATCH)
        yield
    finally:
        remove_scratch(host)
