"""Each node's newest result among several reports, and what the older ones still have to say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils._facts import NodeFacts
from .._base.deserialize import load
from .._model.cabling import Cabling
from .._model.evidence import failures
from .._model.evidence.failures import Testimony
from .._model.finding import Accepted, Finding
from .._model.measurements import Measurements
from .._model.networks import Networks
from .._model.report_types import NodeRecord, PoolRecord, Report, ReportedStatus
from .._model.run import Node
from .._store import deltas, json_file
from .._store.json_file import UnusableReport
from .._store.records import finding_in
from .machines import machine_in


@dataclass(eq=False)
class StoredReport:
    name: str  # its path, as shown
    folder: Path
    report: Report  # with its nodes emptied, so that only the records in use stay in memory
    statuses: dict[str, ReportedStatus]  # of its whole inventory
    addresses: dict[str, str | None]  # of the nodes that it has a result for
    models: dict[str, NodeRecord]  # the records that others store their facts against
    accounts_for: frozenset[str | None]  # run ids


@dataclass
class NodeResult:
    source: StoredReport
    record: NodeRecord
    others: list[Testimony] = field(default_factory=list)
    last_inspected: NodeResult | None = None  # an older result, if this one has no facts
    counts: Counter[str] = field(init=False)  # of its parts by kind, and of its rails, when it was last inspected

    def __post_init__(self) -> None:
        self.counts = Counter(part["kind"] for part in self.record.get("parts", ()))
        if "networks" in self.record:
            self.counts.update("rail" for _rail in self.record["networks"]["rails"])

    @property
    def checked_at(self) -> str:
        return str(self.record["checked_at"])

    @property
    def pool(self) -> PoolRecord | None:
        """The node's pool as its report has it."""
        return self.source.report["pools"].get(self.record["pool"] or "")

    def testimony(self) -> Testimony:
        findings = [finding_in(it) for it in self.record["findings"]]
        # A run that could not inspect the node could not tell whose past is its own.
        accounts_for = self.source.accounts_for if "parts" in self.record else ()
        return Testimony(self.source.report["run"]["id"], accounts_for, self.checked_at, findings)

    def take_in(self, other: NodeResult) -> None:
        """Keep the failures and waived findings of another result of this node, unless that was another machine."""
        if machine_in(self.record).is_other(machine_in(other.record)):
            return
        self.counts = self.counts or other.counts
        if "facts" not in self.record:
            known = filter(None, (self.last_inspected, other if "facts" in other.record else other.last_inspected))
            self.last_inspected = max(known, key=_rank, default=None)
        said = other.testimony()
        kept = list(filter(failures.bears_on_failures, said.findings))
        self.others += [*other.others, Testimony(said.run_id, said.accounts_for, said.checked_at, kept)]
        settled = {(it["check"], it["reason"], it["component"]) for it in self.record["accepted"]}
        added = [it for it in other.record["accepted"] if (it["check"], it["reason"], it["component"]) not in settled]
        self.record["accepted"] = [*self.record["accepted"], *added]

    def restore(self, node: Node) -> list[Finding]:
        """Make `node` what it was then. Returns its findings, with every failure that stands, and no waiver."""
        self.restore_facts(node)
        node.accepted = [load(Accepted, it) for it in self.record["accepted"]]
        return failures.combined(self.testimony(), self.others)

    def restore_facts(self, node: Node) -> None:
        """Give `node` the facts, networks, measurements and pool that it had."""
        record = self.record
        if "facts" not in record:
            return
        try:
            like, facts = record["facts_like"], record["facts"]
            whole = facts if like is None else deltas.restore(self.source.models[like]["facts"], facts)
            node.inspected, node.networks = load(NodeFacts, whole), load(Networks, record["networks"])
            node.measurements = load(Measurements, record["measurements"])
            node.cabling = load(Cabling, record.get("cabling", {}))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UnusableReport(f"is damaged: the facts of {node.name} are incomplete ({error})") from None
        node.pool = record["pool"]


def read(path: Path, name: str) -> tuple[StoredReport, dict[str, NodeResult]]:
    report = json_file.read(path)
    records, report["nodes"] = report["nodes"], {}
    checked = {node: record for node, record in records.items() if record["checked_at"]}
    if not checked:
        raise UnusableReport("is damaged: no node has a result")
    statuses = {node: record["status"] for node, record in records.items()}
    addresses = {node: record["address"] for node, record in checked.items()}
    models = {node: record for node, record in checked.items() if "facts" in record and not record["facts_like"]}
    accounts_for = frozenset(report["history"]["accounts_for"].values())
    source = StoredReport(name, path.parent, report, statuses, addresses, models, accounts_for)
    return source, {node: NodeResult(source, record) for node, record in checked.items()}


def records_of(found: Mapping[str, NodeResult]) -> dict[str, NodeRecord]:
    return {name: result.record for name, result in found.items()}


def newest(known: NodeResult | None, found: NodeResult) -> NodeResult:
    if known is None:
        return found
    older, newer = sorted((found, known), key=_rank)
    if _came_after(older, newer):
        older, newer = newer, older
    newer.take_in(older)
    return newer


def _came_after(one: NodeResult, other: NodeResult) -> bool:
    """Whether `one` is from a run that knew the other's report, and so is later whatever the clocks said."""
    report = one.source.report
    is_news = one.checked_at != other.checked_at or (
        one.checked_at == report["run"]["started_at"] and one.record["status"] != "not_selected"
    )
    return is_news and not report["merge"] and other.source.report["run"]["id"] in one.source.accounts_for


def _rank(result: NodeResult) -> tuple[str, bool, bool, str]:
    """Newer results sort last. Among copies of one result, a merge's and a left-out node's yield to the original."""
    report, is_selected = result.source.report, result.record["status"] != "not_selected"
    return result.checked_at, is_selected, not report["merge"], report["run"]["finished_at"]
