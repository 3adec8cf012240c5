"""Finds what the report folder knows of some machines.

Each report carries on what stood before it, and lists the reports that it so accounts for. Usually only the newest is
read. More are when runs overlapped, when the inventory has changed, or when an earlier release wrote them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .._base.errors import UserError
from .._model.report_types import SuspectRecord
from .._model.run import Node
from .._store import json_file
from . import results
from .machines import Machine, former_names, is_other_cluster, machine_in, require_same_place
from .results import NodeResult, StoredReport, records_of


def folders_in(report_dir: str) -> list[Path]:
    """The folders with a report of their own, the newest first. That of a diagnosis only has a link."""
    files = Path(report_dir).expanduser().absolute().glob(f"*/{json_file.NAME}")
    return sorted((file.parent for file in files if not (file.is_symlink() or file.parent.is_symlink())), reverse=True)


@dataclass
class Earlier:
    nodes: Mapping[str, Node]  # the whole inventory
    machines: Mapping[str, Machine]  # what the nodes are now, where that is known
    results: dict[str, NodeResult] = field(default_factory=dict)
    sources: list[StoredReport] = field(default_factory=list)  # the newest first
    suspects: list[SuspectRecord] = field(default_factory=list)  # the oldest first
    accounts_for: dict[str, str | None] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    replaced: dict[str, NodeResult] = field(default_factory=dict)  # the newest result of another machine of that name

    def read_folder(self, report_dir: str, names: Iterable[str]) -> None:
        everyone = set(names)
        covered: list[tuple[Mapping[str, str | None], set[str]]] = []
        for folder in folders_in(report_dir):
            wanted = everyone
            for folders, known in covered:
                if folder.name in folders:
                    wanted = wanted - known
                    self.accounts_for[folder.name] = folders[folder.name]
            if wanted:
                covered += self._read(folder, wanted)

    def _read(self, folder: Path, wanted: set[str]) -> list[tuple[Mapping[str, str | None], set[str]]]:
        """Returns the folders that need not be read any more, and for which nodes."""
        try:
            source, found = results.read(folder / json_file.NAME, str(folder))
        except json_file.UnusableReport as error:
            raise UserError(
                f"No node was changed: {folder / json_file.NAME} {error}. It may hold failures that still stand. "
                "Restore it, or move its folder away, or start afresh with readiness_baseline=none on all nodes."
            ) from None
        found = self.under_todays_names(found)
        is_other = is_other_cluster(records_of(found), self.machines)
        if is_other is None and found:
            is_other = not self._has_same_addresses(found)
        if is_other or not found:
            self.ignored.append(folder.name)
        # Under the same names it is looked at again, in case these nodes were only exchanged.
        if is_other:
            return []
        self.accounts_for[folder.name] = source.report["run"]["id"]
        if found:
            self.take(source, found, wanted)
        return [(source.report["history"]["accounts_for"], self._covered_by(source, found))]

    def _covered_by(self, source: StoredReport, found: Mapping[str, NodeResult]) -> set[str]:
        """The nodes for which no report older than this one needs to be read.

        A merge covers only the nodes that it has a result for. A machine that the report has not seen is not covered,
        since an older report may have it under another name.
        """
        listed = source.addresses if source.report["merge"] else source.statuses
        seen = {name for name in found.keys() & self.machines.keys() if self._has_seen(name, found[name])}
        return seen | {name for name in listed if name not in self.machines}

    def _has_seen(self, name: str, result: NodeResult) -> bool:
        return "parts" in result.record and not self.machines[name].is_other(machine_in(result.record))

    def under_todays_names(self, found: dict[str, NodeResult]) -> dict[str, NodeResult]:
        former = former_names(records_of(found), self.machines)
        moved = set(former.values())
        kept = {name: result for name, result in found.items() if name in self.nodes and name not in moved}
        return {**kept, **{name: found[then] for name, then in former.items()}}

    def _has_same_addresses(self, found: Mapping[str, NodeResult]) -> bool:
        try:
            require_same_place(records_of(found), self.nodes)
        except json_file.UnusableReport:
            return False
        return True

    def take(self, source: StoredReport, found: Mapping[str, NodeResult], wanted: set[str]) -> None:
        self.sources.append(source)
        settled = self.nodes.keys() - wanted
        self.suspects[:0] = [it for it in source.report["suspects"] if it["node"] not in settled]
        for name in wanted & found.keys():
            if name in self.machines and self.machines[name].is_other(machine_in(found[name].record)):
                self.replaced.setdefault(name, found[name])
            else:
                self.results[name] = results.newest(self.results.get(name), found[name])
