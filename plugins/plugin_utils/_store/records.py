"""Findings and subnets, to and from their records in report.json."""

from __future__ import annotations

from dataclasses import replace

from .._base.deserialize import load
from .._model.finding import Finding, LoadTest, Remedy
from .._model.report_types import FindingRecord, Report, SubnetRecord
from .._model.subnets import FabricFinding, Subnet
from . import deltas


def finding_record(finding: Finding) -> FindingRecord:
    remedy, waiver = finding.remedy, finding.waiver
    record: FindingRecord = {
        "check": finding.check,
        "status": finding.status,
        "component": finding.component,
        "observed": deltas.plain(finding.observed),
        "expected": deltas.plain(finding.expected),
        "source": finding.source,
        "remedy": str(remedy) if remedy else None,
        "remedy_kind": remedy.kind if remedy else None,
        "waiver": {"reason": waiver.reason, "expires": waiver.expires} if waiver else None,
    }
    if finding.test:
        record["test"] = deltas.plain(finding.test)
    if finding.seen_at:
        record["seen_at"] = finding.seen_at
    if finding.serials:
        record["serials"] = finding.serials
    return record


def finding_in(stored: FindingRecord) -> Finding:
    """It loses its waiver, since only today's waivers count."""
    kind = stored["remedy_kind"]
    return Finding(
        stored["check"],
        stored["status"],
        stored["component"],
        stored["observed"],
        stored["expected"],
        stored["source"],
        remedy=Remedy(kind, (stored["remedy"] or "").partition(": ")[2]) if kind else None,
        test=load(LoadTest, stored["test"]) if "test" in stored else None,
        seen_at=stored.get("seen_at"),
        serials=stored.get("serials", []),
    )


def subnet_record(subnet: Subnet) -> SubnetRecord:
    record: SubnetRecord = deltas.plain(replace(subnet, findings=[]))
    record["findings"] = [{"finding": finding_record(it.finding), "ports": it.ports} for it in subnet.findings]
    return record


def subnet_in(record: SubnetRecord) -> Subnet:
    subnet = load(Subnet, {**record, "findings": []})
    subnet.findings = [
        FabricFinding(finding_in(it["finding"]), [(guid, port) for guid, port in it["ports"]])
        for it in record["findings"]
    ]
    return subnet


def subnets_in(report: Report) -> list[Subnet]:
    return list(map(subnet_in, report.get("subnets", ())))
