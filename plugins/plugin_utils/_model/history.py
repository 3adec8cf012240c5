"""What a run knows from earlier reports."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from .._base.packing import packs
from .finding import Check, Finding
from .report_types import NodeRecord, PoolCollectiveRecord, ReportedStatus, SuspectRecord
from .run import Node, Run


@packs("record", "findings", "failures", "warnings")
@dataclass
class Past:
    """A node as it was last known."""

    node: Node  # with the facts and measurements of then, and today's variables
    record: NodeRecord  # from the report, with its facts and findings emptied
    checked_at: str
    findings: list[Finding]  # with the failures that stood
    failures: list[Finding]  # what counts against it, with dates
    counts: Counter[str]  # of its parts, when it was last inspected
    inspected: Node | None  # as it was then: `node`, unless later runs could not inspect it
    warnings: list[Finding] = field(default_factory=list)  # and what was unknown
    waived: set[tuple[str, str | None]] = field(default_factory=set)  # checks and parts, under the waivers of then
    newer: list[Finding] = field(default_factory=list)  # the failures that other runs have found since this one began


@dataclass
class Baseline:
    """The report that `readiness_baseline` names."""

    path: str
    run_id: str
    finished_at: str
    statuses: dict[str, ReportedStatus]
    nodes: dict[str, Node]  # the selected ones, as it has them


@dataclass
class History:
    baseline: Baseline | None = None
    is_afresh: bool = False
    inventory: dict[str, Node] = field(
        default_factory=dict
    )  # only names and variables; empty if the run needs no history
    folders: list[Path] | None = None  # those that were there when the reports were read
    past: dict[str, Past] = field(default_factory=dict)
    suspects: list[SuspectRecord] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)  # of checks, which may be gone from this release
    collectives: dict[str, list[PoolCollectiveRecord]] = field(default_factory=dict)  # by pool
    accounts_for: dict[str, str | None] = field(default_factory=dict)  # run ids, by the names of their folders
    ignored: list[str] = field(default_factory=list)  # the folders of reports of other machines
    replaced: list[str] = field(default_factory=list)  # the nodes that are other machines now
    partners: list[str] = field(default_factory=list)
    news: dict[str, list[Finding]] = field(default_factory=dict)  # what this run saw on nodes that it only borrowed


def standing_failures(run: Run, node: Node) -> list[Finding]:
    """The node's failures from earlier runs that no waiver of today covers."""
    past = run.state(History).past.get(node.name)
    return [failure for failure in past.failures if failure.waiver is None] if past else []


def last_inspected(run: Run, node: Node) -> Node | None:
    """A node of this run, as the last earlier run that could inspect it saw it."""
    past = run.state(History).past.get(node.name)
    return past.inspected if past and run.is_seen_now(node) else None


def failed_parts(run: Run, node: Node, check: Check) -> dict[str, Finding]:
    """By part, the failures of that check that stand from earlier runs, waived or not."""
    past = run.state(History).past.get(node.name)
    return {it.component: it for it in (past.failures if past else ()) if it.check == check.id and it.component}
