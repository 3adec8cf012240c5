"""Finds the slices' reports that `readiness_merge_paths` means, reads them, and keeps each node's newest result."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from .._base.errors import UserError
from .._base.node_ranges import compress
from .._model.report_types import NodeRecord
from .._recheck import results
from .._recheck.machines import machine_in
from .._recheck.results import NodeResult, StoredReport
from .._store import json_file


def on_controller(entries: Iterable[str]) -> dict[Path, str]:
    """Each file once, with the name to show for it."""
    found: dict[Path, str] = {}
    for entry in map(os.path.expanduser, entries):
        matches = [entry] if os.path.lexists(entry) else sorted(glob.glob(entry, recursive=True))
        files = [file.resolve() for match in matches for file in _reports_at(Path(match))]
        if not files:
            raise UserError(f"Nothing was merged: readiness_merge_paths has {entry}, where there is no report.")
        found.update({file: str(file) for file in files})
    return found


def _reports_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / json_file.NAME).exists():
        return [path / json_file.NAME]
    # Reports that were gathered by hand have other names. A diagnosis shares the folder of the reports.
    renamed = [file for file in path.glob("*.json") if file.name != "diagnosis.json"]
    return sorted([*path.glob(f"*/{json_file.NAME}"), *renamed])


def fetched(host: str, mirror: Path) -> dict[Path, str]:
    """The same for reports fetched from `host`. Ansible's `fetch` puts a folder for the play's host above each."""
    files = sorted(mirror.rglob(json_file.NAME))
    if not files:
        raise UserError(f"Nothing was merged: {host} has no {json_file.NAME} in readiness_merge_paths.")
    return {file: f"{host}:{Path(*file.relative_to(mirror).parts[1:])}" for file in files}


def blaming(name: str) -> AbstractContextManager[None]:
    return json_file.blaming(f"Nothing was merged: {name}")


def read_all(files: Mapping[Path, str]) -> tuple[list[StoredReport], dict[str, NodeResult]]:
    slices: list[StoredReport] = []
    known: dict[str, NodeResult] = {}
    for path, name in files.items():
        with blaming(name):
            source, found = results.read(path, name)
            _require_same_machines(found, known)
        slices.append(source)
        known.update({node: results.newest(known.get(node), result) for node, result in found.items()})
    return slices, known


def _require_same_machines(found: Mapping[str, NodeResult], known: Mapping[str, NodeResult]) -> None:
    """Refuse a report in which most shared names are other machines, as when two pods both have a gpu01."""
    shared = [name for name in found if name in known]
    others = [name for name in shared if _is_another_machine(found[name].record, known[name].record)]
    if len(shared) > 1 and 2 * len(others) > len(shared):
        raise json_file.UnusableReport(
            f"is of another cluster than {known[others[0]].source.name}: {compress(others)} are other machines in it. "
            "Each node needs a name of its own across the parts"
        )
    ours, theirs = (next(iter(results.values()), None) for results in (found, known))
    if ours and theirs and ours.record["is_live"] != theirs.record["is_live"]:
        raise json_file.UnusableReport(
            f"is of another cluster than {theirs.source.name}: only one of them is of live machines"
        )


def _is_another_machine(one: NodeRecord, other: NodeRecord) -> bool:
    mine, theirs = machine_in(one), machine_in(other)
    return mine.is_other(theirs) if mine.accelerators and theirs.accelerators else one["address"] != other["address"]
