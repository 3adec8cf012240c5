"""Reads the parts one at a time, and keeps the newest result of each node."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._errors import UserError
from .._node_ranges import compress
from .._report import stored, vendor_archive
from .._report.document import Document

Record = dict[str, Any]


@dataclass(eq=False)
class Part:
    name: str  # its path, as shown
    report: Document  # without its nodes
    inventory: list[str]
    addresses: dict[str, str | None]  # of the nodes that it has a result for
    models: dict[str, Record]  # the records that others store their facts against


@dataclass
class OlderResult:
    checked_at: str
    failed_checks: list[str]


@dataclass
class Result:
    part: Part
    record: Record
    archive: Path | None
    older: list[OlderResult] = field(default_factory=list)

    @property
    def checked_at(self) -> datetime.datetime:
        return datetime.datetime.fromisoformat(self.record["checked_at"].rstrip("Z"))


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except stored.Unusable as error:
        raise UserError(f"Nothing was merged: {name} {error}.") from None


def read_all(files: Mapping[Path, str]) -> tuple[list[Part], dict[str, Result]]:
    parts: list[Part] = []
    results: dict[str, Result] = {}
    for path, name in files.items():
        with blaming(name):
            part, found = _read(path, name)
            _require_same_machines(found, results)
        parts.append(part)
        for node, result in found.items():
            results[node] = _newest(results[node], result) if node in results else result
    return parts, results


def _read(path: Path, name: str) -> tuple[Part, dict[str, Result]]:
    report = stored.read(path)
    records = report.pop("nodes")
    checked = {node: record for node, record in records.items() if stored.has_result(record)}
    if not checked:
        raise stored.Unusable("is damaged: no node has a result")
    addresses = {node: record["address"] for node, record in checked.items()}
    models = {node: record for node, record in checked.items() if "facts" in record and not record["facts_like"]}
    part = Part(name, report, list(records), addresses, models)
    results = {node: Result(part, record, _archive(path.parent, node, record)) for node, record in checked.items()}
    try:
        max(result.checked_at for result in results.values())
    except ValueError as error:
        raise stored.Unusable(f"is damaged: a node's checked_at is no date ({error})") from None
    return part, results


def _archive(folder: Path, node: str, record: Record) -> Path | None:
    path = vendor_archive.path_in(folder, node)
    return path if record["status"] == "not_ready" and path.is_file() else None


def _require_same_machines(found: Mapping[str, Result], known: Mapping[str, Result]) -> None:
    """Two pods may both have a gpu01, and one must not silently replace the other. One node may well be new."""
    shared = [name for name in found if name in known]
    others = [name for name in shared if _is_another_machine(found[name].record, known[name].record)]
    if len(shared) > 1 and 2 * len(others) > len(shared):
        raise stored.Unusable(
            f"is of another cluster than {known[others[0]].part.name}: {compress(others)} are other machines in it. "
            "Each node needs a name of its own across the parts"
        )
    ours, theirs = (next(iter(results.values()), None) for results in (found, known))
    if ours and theirs and ours.record["is_live"] != theirs.record["is_live"]:
        raise stored.Unusable(f"is of another cluster than {theirs.part.name}: only one of them is of live machines")


def _is_another_machine(one: Record, other: Record) -> bool:
    mine, theirs = (
        {part["serial"] for part in record.get("parts", ()) if part["kind"] == "accelerator" and part["serial"]}
        for record in (one, other)
    )
    return mine.isdisjoint(theirs) if mine and theirs else bool(one["address"] != other["address"])


def _newest(known: Result, found: Result) -> Result:
    older, newer = sorted((found, known), key=_rank)
    newer.older.extend(older.older)
    if older.checked_at == newer.checked_at:
        newer.archive = newer.archive or older.archive
    else:
        failed = {it["check"] for it in older.record["findings"] if it["status"] == "fail" and not it["waiver"]}
        newer.older.append(OlderResult(older.record["checked_at"], sorted(failed)))
    return newer


def _rank(result: Result) -> tuple[datetime.datetime, bool, str]:
    """Of copies of one result, a merge's is judged already, and a later re-check's may add a partner's failure."""
    report = result.part.report
    return result.checked_at, not report.get("merge"), report["run"]["finished_at"]
