"""Removes the recorded packages, but for those that the node has come to need."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Mapping, Sequence

from ..._guard.guard import Guard
from . import record, rules
from .detection import manager_of
from .manager import SCRATCH, Package, PackageDatabase, PackageManager, names_of, remove_scratch
from .record import PackagesRecord

NEEDED = "needed"
MARKED = "marked"  # somebody has asked for it by name since, or holds it
REPLACED = "replaced"  # by a vendor's package of the same name


@dataclass
class KeptPackage:
    name: str
    cause: str
    needed_by: list[str] = field(default_factory=list)


@dataclass
class PackageRemoval:
    guard: Guard
    timeout_s: float
    changed: bool = False
    removed: list[str] = field(default_factory=list)
    kept: list[KeptPackage] = field(default_factory=list)

    def run(self, check_mode: bool) -> None:
        if not record.load(self.guard.host).packages:
            if self.guard.host.exists(SCRATCH):  # A run was killed before it had installed anything.
                self.changed = True
                if not check_mode:
                    with self.guard.changing():
                        remove_scratch(self.guard.host)
            return
        manager = manager_of(self.guard.host, self.timeout_s)
        manager.require_unlocked()
        if check_mode:
            self.removed = names_of(self._plan(manager, record.load(manager.host)))
        else:
            with self.guard.changing():
                self._remove(manager, record.load(manager.host))
        self.changed = True

    def result(self) -> dict[str, Any]:
        return {"changed": self.changed, "removed": self.removed, "kept": [asdict(package) for package in self.kept]}

    def _plan(self, manager: PackageManager, stored: PackagesRecord) -> list[Package]:
        database, recorded = manager.database(), {package.key for package in stored.packages}
        ours = [package for package in database.installed if package.key in recorded]
        self.kept = with_what_is_needed(_taken_over(manager, database, stored), manager.dependents(ours))
        # A removal that was killed may have left configuration files.
        leftovers = [package for package in database.leftovers if package.key in recorded]
        return [package for package in (*ours, *leftovers) if all(package.name != it.name for it in self.kept)]

    def _remove(self, manager: PackageManager, stored: PackagesRecord) -> None:
        packages = self._plan(manager, stored)
        if packages:
            manager.remove(packages, [package.name for package in stored.packages if package.had_configuration])
            self.removed, self.changed = names_of(packages), True
        if not manager.database().unfinished:
            manager.resume()  # A killed run may have left another package in the middle of a trigger.
        record.save(manager.host, PackagesRecord())
        remove_scratch(manager.host)


def _taken_over(manager: PackageManager, database: PackageDatabase, stored: PackagesRecord) -> list[KeptPackage]:
    installed = {package.key: package for package in database.installed}
    has_vendors_stack = rules.stack_of(manager.host, database, has_library=False).is_vendors
    automatic = manager.automatic()
    kept = []
    for added in stored.packages:
        now = installed.get(added.key)
        if now is None:
            continue
        if has_vendors_stack and now.version != added.version:
            kept.append(KeptPackage(added.name, REPLACED))
        elif now in database.held or (added.is_automatic and automatic is not None and added.name not in automatic):
            kept.append(KeptPackage(added.name, MARKED))
    return kept


def with_what_is_needed(kept: Sequence[KeptPackage], dependents: Mapping[str, Sequence[str]]) -> list[KeptPackage]:
    """`dependents` has an entry for each of our packages."""
    staying = {package.name: package for package in kept}
    while True:
        leaving = dependents.keys() - staying.keys()
        needs = {name: [other for other in dependents[name] if other not in leaving] for name in leaving}
        needed = {name: KeptPackage(name, NEEDED, others) for name, others in needs.items() if others}
        if not needed:
            return [staying[name] for name in sorted(staying)]
        staying.update(needed)
