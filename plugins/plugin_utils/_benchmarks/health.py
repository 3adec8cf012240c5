"""A node's health, read again after the load. An Xid that the benchmarks caused shows only here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from .._inspect.inspection import ask_for_facts, inspected_again
from .._model import error_counts, readings
from .._model.evidence import acceptance
from .._model.finding import Check, Finding, Remedy
from .._model.run import Node, Run
from .load_test import went_down

HEALTH = Check(
    "benchmark.health",
    title="The node is as healthy after the load as before",
    reads="node_facts, after the last benchmark",
    rule="Every check of inspection is asked again, and a problem that is new or worse is reported under that check. "
    "So are errors that were logged or counted since. This one then warns. "
    "Unknown if the node cannot be inspected again.",
    waivable=False,
    needs_load=True,
)

# What a node that has just been at work may rightly show.
_EXPECTED_AFTER_LOAD = ("gpu.temperature", "gpu.idle_memory", "node.idle")


def _loaded(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if node.under_test and not (node.contact and node.contact.failure)]


def send(nodes: Iterable[Node]) -> None:
    ask_for_facts(_loaded(nodes))


def judge(run: Run, nodes: Iterable[Node]) -> None:
    loaded = _loaded(nodes)
    if not loaded:
        return
    # A waiver that has covered something before the load does not cover whatever else the load brings.
    for node in loaded:
        acceptance.note_waived(node, node.findings)
    acceptance.bind(node for node in run.with_earlier_nodes().nodes.values() if node.accepted)
    afterwards = inspected_again(run, loaded)
    for node in loaded:
        _compare(run, node, afterwards[node.name])


def _compare(run: Run, node: Node, after: Node) -> None:
    if after.contact and after.contact.failure == "unreachable":
        went_down(node, after.contact.reason, "the benchmarks")
        return
    if after.inspected is None or after.contact is node.contact:
        remedy = Remedy("reset", "look for hung processes and read the kernel log, then run again.")
        reason = (after.contact and after.contact.reason) or "no answer"
        node.add(HEALTH.unknown(f"it could not be inspected again: {reason}", remedy))
        return
    # When a device drops out, the driver may give its number to the next one.
    by_address = {it.pci_address: it.name for it in node.facts.gpu.devices if it.pci_address}
    names = {it.name: by_address[it.pci_address] for it in after.facts.gpu.devices if it.pci_address in by_address}
    before = [finding for finding in node.inspection_findings if finding.is_problem]
    new = [
        it
        for it in _renamed(after.inspection_findings, names)
        if it.is_problem and it.check not in _EXPECTED_AFTER_LOAD and _is_new(it, before)
    ]
    grown = error_counts.growth(run, node, after)
    new = [it for it in new if it.check not in grown or it.status == "unknown"]
    new += [finding for findings in grown.values() for finding in _renamed(findings, names)]
    node.add(*(replace(finding, source=f"{finding.source}, after the load") for finding in new))
    checks = sorted({finding.check for finding in new})
    remedy = Remedy("configure", "follow the advice of those checks. The fault may show only under load.")
    observed = f"new since the load began: {', '.join(checks)}" if checks else "nothing new"
    node.add(HEALTH.advised(not checks, observed, "nothing new", remedy))


def _renamed(findings: Iterable[Finding], names: Mapping[str, str]) -> list[Finding]:
    return [replace(it, component=it.component and names.get(it.component, it.component)) for it in findings]


def _is_new(finding: Finding, before: list[Finding]) -> bool:
    """A warning's figure may drift, as a clock's skew does. A failure's may not."""
    alike = [
        it for it in before if (it.check, it.component, it.status) == (finding.check, finding.component, finding.status)
    ]
    if finding.status == "fail":
        return not any(readings.is_no_worse(finding.observed, it.observed, finding.expected) for it in alike)
    return readings.kind_of(finding.observed) not in (readings.kind_of(it.observed) for it in alike)
