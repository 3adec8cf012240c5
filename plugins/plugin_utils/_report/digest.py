"""What a reader needs from a report: the headline, and each problem or change once, with its nodes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from .._base.node_ranges import compress
from .._model.evidence.proofs import describe
from .._model.evidence.rule import GOOD
from .._model.finding import LoadTest
from .._model.report_types import (
    AttemptRecord,
    BaselineRecord,
    FindingRecord,
    MergeRecord,
    NodeRecord,
    Report,
    WaiverRecord,
)
from . import coverage
from .document import STATUSES
from .wording import as_text, counted, label

Key = TypeVar("Key", bound=Hashable)
_Cause = tuple[str, str, str | None, str | None]  # the check, its status, the kind of remedy, and the waiver
_Seen = tuple[str, str, str, str, str]  # the first fields of a `Case`, after its nodes

_SEVERITY = ("fail", "unknown", "warn")
_PORTS_SHOWN = 4


@dataclass
class Case:
    """The nodes on which a check saw the same thing in the same components."""

    nodes: list[str]
    components: str
    observed: str
    expected: str
    remedy: str
    source: str
    switch_ports: list[str] = field(default_factory=list)
    findings: dict[str, list[FindingRecord]] = field(default_factory=dict)  # by node

    @property
    def parts(self) -> str:
        """The components, and where their cables go."""
        shown, more = self.switch_ports[:_PORTS_SHOWN], self.switch_ports[_PORTS_SHOWN:]
        rest = f" and {len(more)} more in cabling.csv" if more else ""
        return f"{self.components} ({', '.join(shown)}{rest})" if shown else self.components

    @property
    def where(self) -> str:
        return f"{compress(self.nodes)} {self.parts}".strip()


@dataclass
class SharedProblem:
    check: str
    title: str
    status: str
    remedy_kind: str | None
    waiver: str | None
    cases: list[Case] = field(default_factory=list)

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(node for case in self.cases for node in case.nodes))

    @property
    def by_remedy(self) -> dict[str, list[Case]]:
        """One check can need different things done, as when two tools are missing."""
        groups: dict[str, list[Case]] = {}
        for case in self.cases:
            groups.setdefault(case.remedy, []).append(case)
        return groups

    @property
    def extent(self) -> str:
        return f"on {counted(len(self.nodes), 'node')}" if self.nodes else "in the fabric"


@dataclass
class SharedLine:
    """Something that is said alike of several nodes."""

    subject: str
    detail: str
    nodes: list[str]


def verdict(document: Report) -> str:
    return label(document["verdict"]).upper() + (" (partial)" if document["partial"] else "")


def tally(document: Report) -> str:
    counts = [*document["counts"].items(), ("missing" if document["merge"] else "in other parts", unlisted(document))]
    listing = ", ".join(f"{count} {label(status)}" for status, count in counts if count)
    faults = len(fabric_faults(document))
    of_fabric = f"; {counted(faults, 'fault')} in the fabric" if faults else ""
    return f"{listing} of {len(document['nodes']) + unlisted(document)}{of_fabric}"


def fabric_findings(document: Report) -> list[FindingRecord]:
    """Those that belong to no node."""
    return [it["finding"] for subnet in document.get("subnets", ()) for it in subnet["findings"]]


def fabric_faults(document: Report) -> list[FindingRecord]:
    return [it for it in fabric_findings(document) if it["status"] in _SEVERITY and not it["waiver"]]


def unlisted(document: Report) -> int:
    """How many nodes of the cluster the report cannot even name."""
    return max(0, (document["node_count"] or 0) - len(document["nodes"]))


def headline(document: Report) -> str:
    return f"{verdict(document)}: {tally(document)}"


def fate_of_rechecked(document: Report) -> str | None:
    """What became of the nodes that a re-check was asked about. The headline is about the whole cluster."""
    if not document["baseline"]:
        return None
    by_status: dict[str, list[str]] = {status: [] for status in reversed(STATUSES)}
    for name in document["baseline"]["rechecked"]:
        by_status[document["nodes"][name]["status"]].append(name)
    fates = (f"{compress(it)} {'are' if it[1:] else 'is'} {label(status)}" for status, it in by_status.items() if it)
    return f"Checked now: {'; '.join(fates)}."


def nodes_by(document: Report, keys_of: Callable[[NodeRecord], Iterable[Key]]) -> dict[Key, list[str]]:
    groups: dict[Key, list[str]] = {}
    for name, record in document["nodes"].items():
        for key in dict.fromkeys(keys_of(record)):
            groups.setdefault(key, []).append(name)
    return groups


def caveats(document: Report) -> list[str]:
    """What a reader must know before trusting the verdict."""
    records, run = document["nodes"], document["run"]
    simulated = [name for name, record in records.items() if record["is_live"] is False]
    left_out = [name for name, record in records.items() if record["status"] == "not_selected"]
    notes = list(_recheck_notes(document, document["baseline"])) if document["baseline"] else []
    if document["merge"]:
        notes.extend(_merge_notes(document, document["merge"]))
    elif unlisted(document):
        notes.append(
            "This is one part of the cluster, and says nothing of the rest. merge_reports.yml joins the parts."
        )
    if simulated:
        notes.append(f"Not live machines, but folders under readiness_root: {compress(simulated)}.")
    if left_out:
        notes.append(f"Left out by --limit: {compress(left_out)}.")
    notes.extend(_history_notes(document))
    earlier = [
        (it["read_at"], it["source"]) for it in document.get("subnets", ()) if it["read_at"] != run["started_at"]
    ]
    if earlier and not document["merge"]:
        notes.append("The fabric was not read now. It is as of {}, from {}.".format(*map(as_text, min(earlier))))
    if watch := document.get("watch"):
        at_work = f" At work: {compress(watch['at_work'])}." if watch["at_work"] else ""
        notes.append(f"This was a watch: nothing was changed and no benchmark ran.{at_work}")
    elif run["check_mode"]:
        notes.append("This was --check: nothing was changed and no benchmark ran.")
    elif "audited" in document["counts"]:
        notes.append("Audited nodes were inspected, but not fully benchmarked.")
    if document["verdict"] == "audited":
        notes.append("An audit does not show that the cluster is ready for training.")
    return notes


def _history_notes(document: Report) -> Iterator[str]:
    history = document["history"]
    by_status = nodes_by(document, lambda record: filter(None, [record["last_known"]]))
    if by_status:
        listing = (
            f"{len(by_status[it])} {label(it)}" + ("" if it in GOOD else f" ({compress(by_status[it])})")
            for it in STATUSES
            if it in by_status
        )
        yield f"They do not count here, but do in hostfile and slurm_exclude, as last known: {', '.join(listing)}."
    if history["partners"] and not document["baseline"]:
        yield f"Borrowed as partner: {compress(history['partners'])}."
    for test, names in nodes_by(document, lambda it: _tests_owed(it, document["run"]["started_at"])).items():
        yield f"An earlier failure stands on {compress(names)} until this passes there: {test}."
    if history["is_afresh"]:
        yield "This run started afresh, and knows no earlier failure of the selected nodes."
    if history["ignored"]:
        more = f" and {len(history['ignored']) - 1} more" if history["ignored"][1:] else ""
        yield f"Ignored in the report folder, as reports of other machines: {as_text(history['ignored'][0])}{more}."
    if history["replaced"]:
        yield f"Ignored: the earlier results of {compress(history['replaced'])}, which are of other machines."


def _tests_owed(record: NodeRecord, now: str) -> Iterator[str]:
    for finding in record["findings"]:
        if finding.get("seen_at", now) != now and finding["status"] in ("fail", "unknown") and not finding["waiver"]:
            test = finding.get("test")
            yield describe(LoadTest(**test)) if test else finding["check"]


def _recheck_notes(document: Report, baseline: BaselineRecord) -> Iterator[str]:
    partners = f"Borrowed as partner: {compress(baseline['partners'])}. " if baseline["partners"] else ""
    yield f"{partners}The baseline is of {baseline['finished_at']}."
    if document["partial"]:
        yield "The other nodes keep their earlier results. No collective has spanned the cluster since."


def _merge_notes(document: Report, merge: MergeRecord) -> Iterator[str]:
    used = slices(document)
    dates = sorted({record["checked_at"] for record in document["nodes"].values() if record["checked_at"]})
    yield f"Merged from {counted(len(used), 'part')}, checked {' to '.join(dict.fromkeys((dates[0], dates[-1])))}."
    if len(used) > 1:
        yield "Nodes were compared across the parts, but no collective or RDMA test has spanned them."
    if merge["missing"]:
        yield f"Missing: no part has a result for {compress(merge['missing'])}."
    if unlisted(document):
        yield f"Missing: {counted(unlisted(document), 'node')} that no part names. An inventory would name them."
    if not merge["is_size_known"]:
        yield "A whole part could be missing unnoticed: give the inventory or readiness_node_count."
    if merge["superseded"]:
        yield f"In more than one part, so the newest result counts: {compress(merge['superseded'])}."
    if merge["not_in_inventory"]:
        yield f"Ignored, since the inventory does not have them: {compress(merge['not_in_inventory'])}."
    if len(used) < len(merge["parts"]):
        yield f"Not used: {counted(len(merge['parts']) - len(used), 'report')} with only repeated or older results."
    for pools in merge["pools_named_apart"]:
        yield f"Alike, but not compared because readiness_pool parts them: {compress(pools)}."


def slices(document: Report) -> list[SharedLine]:
    """The reports that a merge took its results from."""
    given = document["merge"]["parts"] if document["merge"] else []
    return [SharedLine(it["started_at"], as_text(it["path"]), it["nodes"]) for it in given if it["nodes"]]


def problems(document: Report) -> list[SharedProblem]:
    """The worst first, and the waived ones last."""
    cases: dict[tuple[_Cause, _Seen], Case] = {}
    for name, record in document["nodes"].items():
        for cause, seen, findings in _sightings(record["findings"]):
            case = cases.setdefault((cause, seen), Case([], *seen))
            case.nodes.append(name)
            case.findings[name] = findings
            ports = (as_text(port) for it in findings for port in it.get("switch_ports", ()))
            case.switch_ports += (port for port in ports if port not in case.observed)
    for cause, seen, _findings in (it for one in fabric_findings(document) for it in _sightings([one])):
        cases[cause, seen] = Case([], *seen)
    found: dict[tuple[_Cause, bool], SharedProblem] = {}
    for (cause, _seen), case in cases.items():
        check, status, remedy_kind, waiver = cause
        title = document["checks"].get(check, check)
        problem = found.setdefault((cause, bool(case.nodes)), SharedProblem(check, title, status, remedy_kind, waiver))
        problem.cases.append(case)
    for problem in found.values():
        problem.cases.sort(key=lambda case: -len(case.nodes))
    return sorted(found.values(), key=lambda it: (it.waiver is not None, _SEVERITY.index(it.status), it.check))


def _sightings(findings: list[FindingRecord]) -> Iterator[tuple[_Cause, _Seen, list[FindingRecord]]]:
    alike = defaultdict(list)
    for finding in findings:
        if finding["status"] in _SEVERITY:
            cause = (finding["check"], finding["status"], finding["remedy_kind"], waiver_text(finding["waiver"]))
            expected, remedy, source = map(as_text, (finding["expected"], finding["remedy"], finding["source"]))
            alike[cause, (observed(finding), expected, remedy, source)].append(finding)
    for (cause, seen), some in alike.items():
        yield cause, (components(it["component"] for it in some), *seen), some


def observed(finding: FindingRecord) -> str:
    """With its day, if an earlier run saw it."""
    return (f"on {finding['seen_at'][:10]}: " if "seen_at" in finding else "") + as_text(finding["observed"])


def components(names: Iterable[str | None]) -> str:
    return compress(as_text(name) for name in names if name)


def waiver_text(waiver: WaiverRecord | None) -> str | None:
    if waiver is None:
        return None
    return as_text(waiver["reason"]) + (f" (until {waiver['expires']})" if waiver["expires"] else "")


def changes(document: Report, kind: Literal["changes", "pending_changes", "since_baseline"]) -> list[SharedLine]:
    def of_node(record: NodeRecord) -> Iterable[tuple[str, str]]:
        alike = defaultdict(list)
        for change in record[kind]:
            shown = f"{as_text(change['before'])} \u2192 {as_text(change['after'])}"
            alike[change["setting"], shown].append(change["component"])
        for (setting, shown), names in alike.items():
            yield setting, f"{components(names)}: {shown}" if any(names) else shown

    return _entries(document, of_node)


def not_tested(document: Report) -> list[SharedLine]:
    of_fabric = {it: None for subnet in document.get("subnets", ()) for it in subnet["not_tested"].items()}
    return [
        *sorted(_entries(document, lambda it: coverage.gaps(it).items()), key=lambda it: it.subject != "everything"),
        *(SharedLine(what, as_text(why), []) for what, why in of_fabric),
    ]


def reasons(document: Report) -> list[SharedLine]:
    """The statuses that no finding explains."""
    return _entries(
        document, lambda record: [(record["status"], as_text(record["reason"]))] if record["reason"] else []
    )


def networks(document: Report) -> list[SharedLine]:
    def of_node(record: NodeRecord) -> Iterable[tuple[str, str]]:
        if "networks" not in record:
            return ()
        found = record["networks"]
        devices: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, port in found["roles"].items():
            devices[port["role"], port["reason"]].append(name)
        if found["management"]:
            devices["management", found["management"]["reason"]].append(found["management"]["interface"])
        return ((role, f"{components(names)}: {as_text(reason)}") for (role, reason), names in devices.items())

    return _entries(document, of_node)


def hardware(document: Report) -> list[SharedLine]:
    def of_node(record: NodeRecord) -> Iterable[tuple[str, str]]:
        alike = Counter((it["kind"], it["model"], it["firmware_version"]) for it in record.get("parts", ()))
        for (kind, model, firmware), count in alike.items():
            if model:
                yield kind, as_text(f"{count} \u00d7 {model}" + (f", firmware {firmware}" if firmware else ""))

    return _entries(document, of_node)


def attempts(document: Report) -> list[SharedLine]:
    """Each run of each benchmark, in order."""
    return [
        SharedLine(
            f"{it['test']}, {it['step']}",
            "; ".join(filter(None, (_attempt_figures(it), it["problem"] and as_text(it["problem"])))),
            it["nodes"],
        )
        for pool in document["pools"].values()
        for it in pool["attempts"]
    ]


def _attempt_figures(attempt: AttemptRecord) -> str:
    each = {
        name: "/".join("none" if figure is None else f"{figure:.0f}" for figure in figures)
        for name, figures in attempt["figures"].items()
    }
    return f"{as_text(each)} {attempt['unit']}" if each else ""


def _entries(document: Report, of_node: Callable[[NodeRecord], Iterable[tuple[str, str]]]) -> list[SharedLine]:
    entries = (SharedLine(subject, detail, nodes) for (subject, detail), nodes in nodes_by(document, of_node).items())
    return sorted(entries, key=lambda entry: (entry.subject, -len(entry.nodes)))
