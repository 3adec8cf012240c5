"""Works out what the first release did not store: which test gave each finding, and which tests were asked for."""

from __future__ import annotations

import re

from .._model import measurements
from .._model.evidence import proofs
from .._model.finding import LoadTest
from .._model.marks import amount
from .._model.report_types import FindingRecord, NodeRecord, PoolRecord, Report, RunRecord

# That release kept neither figure. These are the soak of `burn_in`, and DCGM's lowest level.
_EFFORTS = {proofs.SOAK: 3600, proofs.DCGM: 1}
_COUNTED_AFTER_LOAD = ("benchmark.port_errors", "benchmark.memory_errors")
_UNDER_LOAD = ("benchmark.", "framework.", "gpu.dcgm")


def complete(report: Report) -> None:
    report.setdefault(
        "history", {"accounts_for": {}, "is_afresh": False, "ignored": [], "replaced": [], "partners": []}
    )
    for record in report["nodes"].values():
        if "asked" not in record:
            _complete_record(record, report["run"])
    for pool in report["pools"].values():
        _note_derived_pass_marks(pool, [report["nodes"][name] for name in pool["nodes"] if name in report["nodes"]])


def _note_derived_pass_marks(pool: PoolRecord, records: list[NodeRecord]) -> None:
    """That release said so only in its findings."""
    own = (it for record in records if "measurements" in record for it in record["measurements"]["collectives"])
    results = [it for it in (*pool["collectives"], *own) if "pass_mark_basis" not in it]
    expected = {str(it["expected"]) for record in records for it in record["findings"]} if results else set()
    derived = [text for text in expected if "derived, not published" in text]
    for result in results:
        minimum = result["pass_mark_gbytes_s"]
        if minimum and any(f"at least {amount(minimum)} GB/s" in text for text in derived):
            result["pass_mark_basis"] = "derived"


def _complete_record(record: NodeRecord, run: RunRecord) -> None:
    findings = record["findings"]
    findings += [*_verified(record), *_health(findings)]
    for finding in findings:
        test = _test(finding, findings)
        if test:
            finding["test"] = {"name": test.name, "effort": _EFFORTS.get(test.name, 0), "nodes": test.nodes}
    is_own = record["checked_at"] == run["started_at"]
    was_audit = record["status"] == "audited" or (is_own and run["check_mode"] and record["status"] != "ready")
    record.update({"last_known": None, "asked": [] if was_audit else list(proofs.PROOFS_BY_TAG), "accepted": []})
    if "measurements" in record:
        record["measurements"].update({"figures": _figures(record), "software": {}})


def _passed(findings: list[FindingRecord], check: str) -> list[FindingRecord]:
    return [it for it in findings if (it["check"], it["status"]) == (check, "pass")]


def _verified(record: NodeRecord) -> list[FindingRecord]:
    count = sum(part["kind"] == "accelerator" for part in record.get("parts", ()))
    ran = {
        it["component"] for it in _passed(record["findings"], "framework.runs") if it["observed"] == f"{count} devices"
    }
    right = [it for it in _passed(record["findings"], "framework.values") if it["component"] in ran]
    return [{**it, "check": "framework.verified", "component": None} for it in right[:1]]


def _health(findings: list[FindingRecord]) -> list[FindingRecord]:
    """A health finding from the error counters, which were all that was read again after a load."""
    counted = [it for check in _COUNTED_AFTER_LOAD for it in _passed(findings, check)]
    return [
        {**it, "check": "benchmark.health", "observed": "only error counters were read again"} for it in counted[:1]
    ]


def _test(finding: FindingRecord, findings: list[FindingRecord]) -> LoadTest | None:
    check = finding["check"]
    if not check.startswith(_UNDER_LOAD) or check == "benchmark.tools":
        return None
    if check.startswith("framework."):
        return LoadTest(proofs.COMPUTATION)
    if check == proofs.POOL_CHECK:
        size = re.search(r"over (\d+) nodes", str(finding["observed"]))
        return LoadTest(finding["component"] or proofs.POOL_COLLECTIVE, nodes=int(size[1]) if size else 0)
    if check == proofs.PATH:
        return LoadTest(proofs.PAIR_COLLECTIVE if str(finding["observed"]).startswith("ring") else proofs.RAILS)
    # A node stopped at the test that it failed. Without rails, a lone node has no test after its own collective.
    got_further = any(it["check"] == "benchmark.node_collective" for it in findings)
    return proofs.test_of(check, None) or LoadTest(proofs.POOL_COLLECTIVE if got_further else proofs.NODE_COLLECTIVE)


def _figures(record: NodeRecord) -> dict[str, list[float]]:
    figures = {}
    for result in record["measurements"]["collectives"]:
        if result["busbw_gbytes_s"] and result["curve"]:
            size = result["curve"][-1][0]
            figures[measurements.kind(proofs.NODE_COLLECTIVE, size)] = [result["busbw_gbytes_s"]]
            pairs = (
                re.match(r"[\d.]+", str(it["observed"]))
                for it in _passed(record["findings"], "benchmark.pair_collective")
            )
            figures[measurements.kind(proofs.PAIR_COLLECTIVE, size)] = [float(it[0]) for it in pairs if it]
    for finding in _passed(record["findings"], "framework.matmul_speed"):
        named = re.fullmatch(r"framework_probe \((\w+), (\w+)\)", finding["source"] or "")
        if named and isinstance(finding["observed"], dict):
            speeds = finding["observed"].get("tflops", {})
            figures[measurements.kind(proofs.COMPUTATION, *named.groups())] = list(speeds.values())
    return figures
