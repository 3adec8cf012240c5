"""What a reader needs from a report: the headline, and each problem or change once, with its nodes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from .._base.node_ranges import compress
from .._model.finding import PROBLEMS
from .._model.report_types import (
    AttemptRecord,
    FindingRecord,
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
    return [it for it in fabric_findings(document) if it["status"] in PROBLEMS and not it["waiver"]]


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
    return sorted(found.values(), key=lambda it: (it.waiver is not None, PROBLEMS.index(it.status), it.check))


def _sightings(findings: list[FindingRecord]) -> Iterator[tuple[_Cause, _Seen, list[FindingRecord]]]:
    alike = defaultdict(list)
    for finding in findings:
        if finding["status"] in PROBLEMS:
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
