"""Reads the parts one at a time, and keeps the newest result of each node."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from .._base.node_ranges import compress
from .._recheck import results
from .._recheck.machines import machine_in
from .._recheck.results import NodeResult, Record, StoredReport
from .._store import stored


def blaming(name: str) -> AbstractContextManager[None]:
    return stored.blaming(f"Nothing was merged: {name}")


def read_all(files: Mapping[Path, str]) -> tuple[list[StoredReport], dict[str, NodeResult]]:
    parts: list[StoredReport] = []
    known: dict[str, NodeResult] = {}
    for path, name in files.items():
        with blaming(name):
            part, found = results.read(path, name)
            _require_same_machines(found, known)
        parts.append(part)
        known.update({node: results.newest(known.get(node), result) for node, result in found.items()})
    return parts, known


def _require_same_machines(found: Mapping[str, NodeResult], known: Mapping[str, NodeResult]) -> None:
    """Two pods may both have a gpu01, and one must not silently replace the other. One node may well be new."""
    shared = [name for name in found if name in known]
    others = [name for name in shared if _is_another_machine(found[name].record, known[name].record)]
    if len(shared) > 1 and 2 * len(others) > len(shared):
        raise stored.UnusableReport(
            f"is of another cluster than {known[others[0]].source.name}: {compress(others)} are other machines in it. "
            "Each node needs a name of its own across the parts"
        )
    ours, theirs = (next(iter(results.values()), None) for results in (found, known))
    if ours and theirs and ours.record["is_live"] != theirs.record["is_live"]:
        raise stored.UnusableReport(
            f"is of another cluster than {theirs.source.name}: only one of them is of live machines"
        )


def _is_another_machine(one: Record, other: Record) -> bool:
    mine, theirs = machine_in(one), machine_in(other)
    return mine.is_other(theirs) if mine.accelerators and theirs.accelerators else one["address"] != other["address"]
