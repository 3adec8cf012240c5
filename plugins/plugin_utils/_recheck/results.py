"""Each node's newest result among several reports, and what the older ones still have to say."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._model.evidence import failures
from .._model.evidence.failures import Testimony
from .._model.finding import Accepted, Finding
from .._model.run import Node
from .._store import stored
from .machines import machine_in

Record = dict[str, Any]


@dataclass(eq=False)
class StoredReport:
    name: str  # its path, as shown
    folder: Path
    report: dict[str, Any]  # without its nodes
    inventory: list[str]
    addresses: dict[str, str | None]  # of the nodes that it has a result for
    models: dict[str, Record]  # the records that others store their facts against
    accounts_for: frozenset[str | None]  # run ids


@dataclass
class NodeResult:
    source: StoredReport
    record: Record
    others: list[Testimony] = field(default_factory=list)
    counts: Counter[str] = field(init=False)  # of its parts by kind, and of its rails, when it was last inspected

    def __post_init__(self) -> None:
        self.counts = Counter(part["kind"] for part in self.record.get("parts", ()))
        self.counts.update("rail" for _rail in self.record.get("networks", {}).get("rails", ()))

    @property
    def checked_at(self) -> str:
        return str(self.record["checked_at"])

    def testimony(self) -> Testimony:
        findings = [stored.finding(it) for it in self.record["findings"]]
        # A run that could not inspect the node could not tell whose past is its own.
        accounts_for = self.source.accounts_for if "parts" in self.record else ()
        return Testimony(self.source.report["run"]["id"], accounts_for, self.checked_at, findings)

    def hear(self, other: NodeResult) -> None:
        """Take in another result of this node, unless it was another machine then."""
        if machine_in(self.record).is_other(machine_in(other.record)):
            return
        self.counts = self.counts or other.counts
        said = other.testimony()
        kept = list(filter(failures.bears_on_failures, said.findings))
        self.others += [*other.others, Testimony(said.run_id, said.accounts_for, said.checked_at, kept)]
        settled = {(it["check"], it["reason"], it["component"]) for it in self.record["accepted"]}
        added = [it for it in other.record["accepted"] if (it["check"], it["reason"], it["component"]) not in settled]
        self.record["accepted"] = [*self.record["accepted"], *added]

    def restore(self, node: Node) -> list[Finding]:
        """Make `node` what it was then. Returns its findings, with every failure that stands, and no waiver."""
        stored.restore(node, self.record, self.source.models)
        node.accepted = [Accepted(**{key: it[key] for key in Accepted.__slots__}) for it in self.record["accepted"]]
        return failures.combined(self.testimony(), self.others)


def read(path: Path, name: str) -> tuple[StoredReport, dict[str, NodeResult]]:
    report = stored.read(path)
    records = report.pop("nodes")
    checked = {node: record for node, record in records.items() if stored.has_result(record)}
    if not checked:
        raise stored.UnusableReport("is damaged: no node has a result")
    report["statuses"] = {node: record["status"] for node, record in records.items()}
    addresses = {node: record["address"] for node, record in checked.items()}
    models = {node: record for node, record in checked.items() if "facts" in record and not record["facts_like"]}
    accounts_for = frozenset(report["history"]["accounts_for"].values())
    source = StoredReport(name, path.parent, report, list(records), addresses, models, accounts_for)
    return source, {node: NodeResult(source, record) for node, record in checked.items()}


def newest(known: NodeResult | None, found: NodeResult) -> NodeResult:
    if known is None:
        return found
    older, newer = sorted((found, known), key=_rank)
    if _came_after(older, newer):
        older, newer = newer, older
    newer.hear(older)
    return newer


def _came_after(one: NodeResult, other: NodeResult) -> bool:
    """A run that knew of the other's report has the later word, whatever the clocks said."""
    report = one.source.report
    is_news = one.checked_at != other.checked_at or (
        one.checked_at == report["run"]["started_at"] and one.record["status"] != "not_selected"
    )
    return is_news and not report.get("merge") and other.source.report["run"]["id"] in one.source.accounts_for


def _rank(result: NodeResult) -> tuple[str, bool, bool, str]:
    """Of copies of one result, a merge's is judged already, and one under --limit was only passed along."""
    report, is_selected = result.source.report, result.record["status"] != "not_selected"
    return result.checked_at, is_selected, not report.get("merge"), report["run"]["finished_at"]
