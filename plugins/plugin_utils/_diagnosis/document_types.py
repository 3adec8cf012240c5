"""The shape of diagnosis.json. docs/reference/diagnosis.md describes the keys."""

from __future__ import annotations

from typing import Literal, TypedDict

DiagnosisStatus = Literal["root_found", "cause_found", "inconclusive", "no_known_failure", "no_logs"]


class ProcessEntry(TypedDict):
    node: str | None
    device: int | str | None
    rank: int | None
    local_rank: int | None
    pid: int | None
    name: str


class LogQuote(TypedDict):
    node: str | None
    file: str
    time: str | None
    line: int
    text: str


class CauseEntry(TypedDict):
    id: str
    confidence: str
    owner: str
    title: str
    observed: str
    meaning: str
    remedy: str
    source: str
    nodes: list[str]
    ranks: list[int]
    details: dict[str, object]
    evidence: list[LogQuote]


class WaiterEntry(ProcessEntry):
    waits_for: str | None
    evidence: list[LogQuote]


class TimelineEntry(TypedDict):
    title: str
    is_root: bool
    first: str | None
    last: str | None
    nodes: list[str]
    ranks: list[int]


class SkippedLog(TypedDict):
    node: str
    path: str
    reason: str


class LogCoverage(TypedDict):
    files: int
    shared_files: int
    lines: int
    nodes: list[str]
    nodes_without_logs: dict[str, str]
    folders_of_nodes: list[str]
    searched: list[str]
    skipped: list[SkippedLog]
    dropped_events: int
    events_of_earlier_runs: int
    clock_offsets_s: dict[str, int]
    not_live: list[str]


class Diagnosis(TypedDict):
    schema_version: int
    status: DiagnosisStatus
    root: ProcessEntry | None
    suspects: list[ProcessEntry]
    causes: list[CauseEntry]
    symptoms: list[CauseEntry]
    notes: list[CauseEntry]
    wait_chain: list[WaiterEntry]
    timeline: list[TimelineEntry]
    collect_next: list[str]
    test_command: str | None
    logs: LogCoverage
