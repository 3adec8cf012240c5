"""Which tests each node has had, and which it has not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from .._base.clock import length
from .._model import phases
from .._model.evidence import proofs
from .._model.finding import LoadTest
from .._model.report_types import FindingRecord, NodeRecord, Report
from .._store.records import finding_in
from .wording import as_text

_ALWAYS_LISTED = ("inspection", "computation", "within_nodes", "rails", "across_nodes", "soak", "training", "health")
HARDWARE_AREAS = {
    "amd",
    "bmc",
    "cpu",
    "dcu",
    "efa",
    "fabric",
    "gpu",
    "history",
    "host",
    "network",
    "npu",
    "pci",
    "rdma",
}
UNDER_LOAD = {"gpu.dcgm", "npu.cann_pairing"}  # the checks in those areas that belong to a test
_OF_TAG = {"framework": "frameworks and the matrix product", "rdma": "RDMA bandwidth", "collective": "collectives"}


@dataclass
class TestedLine:
    title: str
    passed: int
    failed: int  # waived or not
    without_result: int
    duration: str  # or why there is none


def lines(document: Report) -> list[TestedLine]:
    """A line for each phase, in which each node of the cluster counts once."""
    outcomes: dict[str, Counter[str]] = {phase: Counter() for phase in _ALWAYS_LISTED}
    seconds: dict[str, set[int]] = {}
    for record in (it for it in document["nodes"].values() if it["status"] != "not_selected"):
        for phase, outcome in _outcomes(record):
            outcomes.setdefault(phase, Counter())[outcome] += 1
            if phase in record.get("phase_seconds", ()):
                seconds.setdefault(phase, set()).add(record["phase_seconds"][phase])
    total = max(len(document["nodes"]), document["node_count"] or 0)
    return [
        TestedLine(title, it["pass"], it["fail"], total - it["pass"] - it["fail"], _took(it, seconds.get(phase)))
        for phase, title in phases.TITLES.items()
        if (it := outcomes.get(phase)) is not None
    ]


def _took(outcomes: Counter[str], seconds: set[int] | None) -> str:
    if not seconds:
        return "not recorded" if outcomes else "not run"
    return " to ".join(dict.fromkeys(map(length, (min(seconds), max(seconds)))))


def phase_of(finding: FindingRecord) -> str:
    """What a check of the hardware finds after the load carries the last test, which is the one that can clear it."""
    if "test" not in finding:
        return "inspection"
    is_of_health = finding["check"].partition(".")[0] in HARDWARE_AREAS and finding["check"] not in UNDER_LOAD
    return "health" if is_of_health else phases.of_test(LoadTest(finding["test"]["name"]))


def _outcomes(record: NodeRecord) -> Iterator[tuple[str, str]]:
    by_phase: dict[str, list[FindingRecord]] = {}
    for finding in record["findings"] if "facts" in record else ():
        by_phase.setdefault(phase_of(finding), []).append(finding)
    for phase, findings in by_phase.items():
        statuses = {it["status"] for it in findings}
        if "fail" in statuses:
            yield phase, "fail"
        elif "unknown" not in statuses and (phase == "inspection" or any(map(_is_measurement, findings))):
            yield phase, "pass"
        elif statuses != {"not_applicable"}:
            yield phase, "unclear"


def _is_measurement(finding: FindingRecord) -> bool:
    """A ping or a latency is no proof of a rail's speed, nor a test between CPUs of the accelerators."""
    is_proof = finding["test"]["name"] not in (proofs.PING, proofs.LATENCY) and not finding["test"].get("on_cpu")
    return is_proof and proofs.is_measurement(finding_in(finding))


def gaps(record: NodeRecord) -> dict[str, str]:
    """What was not tested on a node, and why: what its run noted, and what follows from the rest of its record."""
    noted = {what: as_text(why) for what, why in record["not_tested"].items()}
    if record["status"] == "not_selected" and record["last_known"] is None:
        return noted
    if "facts" not in record:
        why = "the node could not be reached" if record["status"] == "unreachable" else "the node was not inspected"
        return {"everything": why, **noted}
    unasked = {what: "its run did not include them" for tag, what in _OF_TAG.items() if tag not in record["asked"]}
    if len(unasked) == len(_OF_TAG):
        unasked = {"all benchmarks": "its run was an audit"}
    skipped = {
        " ".join(filter(None, (it["check"], it["component"] and as_text(it["component"])))): as_text(it["observed"])
        for it in record["findings"]
        if _is_skipped_framework_check(it)
    }
    return {**unasked, **skipped, **noted}


def _is_skipped_framework_check(finding: FindingRecord) -> bool:
    """A framework that cannot count the devices has tried each of them, so nothing is missing there."""
    is_ours = finding["check"].startswith("framework.") and finding["check"] != "framework.devices"
    return is_ours and finding["status"] in ("not_applicable", "unknown")
