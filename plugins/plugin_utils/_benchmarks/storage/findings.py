"""The checks of storage, and what the nodes' results for one path say."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from ....module_utils._benchmarks.storage import ABSENT, CORRUPT, INTACT, LOCAL_TYPES, StorageResult
from ..._base.node_ranges import compress
from ..._model.finding import Check, Finding, Remedy
from ..._model.marks import amount
from ..._model.run import Node

Figures = Mapping[str, float]

_SHARE_OF_PEERS = 0.5
_NAMES = {"write_gbytes_s": "GB/s written", "read_gbytes_s": "GB/s read", "read_iops": "random reads a second"}
FIGURES = tuple(_NAMES)
_MARKS = {"write_gbytes_s": "storage_write_gbytes_s", "read_gbytes_s": "storage_read_gbytes_s"}

_check = partial(Check, reads="fio, in a new folder under each of readiness_storage_paths", needs_load=True)
RUNS = _check(
    "storage.runs",
    title="The job's user can write and read the path",
    rule="Unknown without fio, room, permission or direct I/O. Warns if the test's folder could not be removed.",
)
SPEED = _check(
    "storage.speed",
    title="Each node has its storage's speed",
    rule=f"Fails under {_SHARE_OF_PEERS:.0%} of the pool's median when all run at once, if it is no better in a "
    "second run without the others, or there under half of another node alone on a shared file system. Also fails "
    "under the pass marks for storage in `readiness_pass_marks`.",
)
MOUNT = _check(
    "storage.mount",
    title="All nodes have one kind of file system at the path",
    rule="Fails for a node that has another kind than most. Unknown where no kind has a majority.",
)
READ_BACK = _check(
    "storage.read_back",
    title="Other nodes read back what a node wrote",
    rule="Fails on wrong data, and for a node that does not share the file system as the others do. It does not apply "
    "to each node's own disks.",
)
_SLOW = Remedy("reseat", "check its drives, or its link to the storage and its mount options, and look for I/O limits.")
_MOUNT = Remedy("configure", "mount the same file system there as on the other nodes.")
_SPOILT = Remedy("reseat", "keep jobs off it; check its link to the storage, its client's version and its memory.")


def shown(figures: Figures) -> str:
    return ", ".join(f"{amount(figures[name])} {words}" for name, words in _NAMES.items())


def peer_floors(figures: list[Figures]) -> dict[str, float]:
    """Empty for a node without peers."""
    enough = len(figures) > 1
    return {name: _SHARE_OF_PEERS * statistics.median_high(it[name] for it in figures) for name in _NAMES if enough}


def marks_of(node: Node) -> dict[str, float]:
    return {name: mark for name, key in _MARKS.items() if (mark := getattr(node.options.pass_marks, key))}


def is_under(figures: Figures, floors: Figures) -> bool:
    return any(figures[name] < floor for name, floor in floors.items())


def speed_finding(path: str, figures: Figures, floors: Figures, origin: str) -> Finding:
    expected = f"at least {', '.join(f'{amount(floor)} {_NAMES[name]}' for name, floor in floors.items())} ({origin})"
    return SPEED.required(not is_under(figures, floors), shown(figures), expected, _SLOW, component=path)


def peers_origin(count: int) -> str:
    return f"{_SHARE_OF_PEERS:.0%} of the median of {count} nodes"


def floors_alone(figures: list[Figures]) -> tuple[dict[str, float], str]:
    floors = {name: _SHARE_OF_PEERS * max(it[name] for it in figures) for name in FIGURES if figures}
    return floors, f"{_SHARE_OF_PEERS:.0%} of what another node had alone"


def without_standard(path: str, figures: Figures) -> Finding:
    return SPEED.not_applicable(f"no peer and no pass mark for {shown(figures)}", component=path)


def not_repeated(path: str, figures: Figures, most: int) -> Finding:
    remedy = Remedy("rerun", f"run these nodes again under --limit; only {most} in a run get a turn alone.")
    return SPEED.finding("unknown", f"{shown(figures)} beside the others", "a run alone", remedy, path)


def by_witnesses(path: str, alone: Mapping[str, Figures], marks: Figures) -> Finding:
    """For a node that has not run alone on a shared file system, so that the marks can judge only that."""
    if not alone:
        return SPEED.unknown("no node could run alone", component=path)
    name = max(alone, key=lambda it: min(alone[it][figure] / mark for figure, mark in marks.items()))
    finding = speed_finding(path, alone[name], marks, "readiness_pass_marks")
    return replace(finding, observed=f"the file system gave {name} alone {finding.observed}")


def mounts(path: str, results: Mapping[str, StorageResult]) -> Iterator[tuple[str, Finding]]:
    kinds = Counter(result.file_system for result in results.values())
    usual = next((kind for kind, count in kinds.items() if 2 * count > len(results)), None)
    shared = [kind for kind in kinds if kind not in LOCAL_TYPES]
    for name, own in ((name, result.file_system) for name, result in results.items()):
        if len(results) == 1:
            yield name, MOUNT.not_applicable(f"no other node to compare {own} with", component=path)
        # A mount that is missing leaves a local folder, so without a majority a lone shared kind is the right one.
        elif usual or len(shared) == 1:
            expected = usual or shared[0]
            yield name, MOUNT.required(own == expected, own, expected, _MOUNT, component=path)
        else:
            yield name, MOUNT.finding("unknown", own, f"one of {', '.join(map(str, kinds))} everywhere", _MOUNT, path)


def read_back(
    path: str, results: Mapping[str, StorageResult], reads: Mapping[str, Mapping[str, str]]
) -> Iterator[tuple[str, Finding]]:
    """`reads` has, for each reader, what it made of the files of up to two writers."""
    kinds = Counter(result.file_system for result in results.values())
    is_shared = any(verdict != ABSENT for own in reads.values() for verdict in own.values())
    read_by: dict[str, list[str]] = defaultdict(list)
    for writer, verdict in (entry for own in reads.values() for entry in own.items()):
        read_by[writer].append(verdict)
    spoilers = {name for name, own in reads.items() if _all_corrupt(list(own.values())) or _all_corrupt(read_by[name])}
    for name, result in results.items():
        own, about = reads.get(name, {}), {"component": path}
        wrong = [it for it, verdict in own.items() if verdict == CORRUPT and (name in spoilers or it not in spoilers)]
        errors = [verdict for verdict in own.values() if verdict not in (INTACT, ABSENT, CORRUPT)]
        if wrong or name in spoilers:
            seen = f"it read wrong data from {compress(wrong)}" if wrong else "other nodes read wrong data from it"
            yield name, READ_BACK.failed(seen, "the data that was written", _SPOILT, **about)
        elif errors or (not own and len(results) > 1):
            yield name, READ_BACK.unknown(errors[0] if errors else "it gave no result", component=path)
        elif INTACT in own.values():
            yield (
                name,
                READ_BACK.passed(f"it read the data of {compress(it for it in own if own[it] == INTACT)}", **about),
            )
        elif kinds[result.file_system] == 1:
            yield name, READ_BACK.not_applicable("no other node has its kind of file system there", **about)
        elif is_shared and set(read_by[name]) == {ABSENT}:
            yield (
                name,
                READ_BACK.failed("it does not share it with the other nodes", "one file system", _MOUNT, **about),
            )
        elif own and not is_shared and result.file_system not in LOCAL_TYPES:
            yield name, READ_BACK.warned("no node sees another's files", "one file system", _MOUNT, **about)
        else:
            yield name, READ_BACK.not_applicable("it sees no other node's files there", **about)


def _all_corrupt(verdicts: list[str]) -> bool:
    """With two partners, which points at the node that they have in common."""
    return verdicts == [CORRUPT, CORRUPT]
