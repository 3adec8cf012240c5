"""junit.xml: a suite for each node, and a case for each finding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from .._model.evidence.rule import GOOD
from .._model.report_types import FindingRecord, NodeRecord, Report
from .digest import fabric_findings, headline, unlisted
from .wording import as_text, counted, label

_ELEMENTS = {"fail": "failure", "unknown": "error", "warn": "system-out", "not_applicable": "skipped"}


class _Case(NamedTuple):
    name: str
    element: str | None = None
    message: str = ""
    details: str = ""


def text(document: Report) -> str:
    totals: Counter[str | None] = Counter()
    suites = []
    for name, checked_at, cases in _suites(document):
        counts, node = Counter(case.element for case in cases), quoteattr(as_text(name))
        totals.update(counts)
        time = f' timestamp="{checked_at.rstrip("Z")}"' if checked_at else ""
        body = "".join(_xml(node, case) for case in cases)
        suites.append(f"<testsuite name={node} {_attributes(counts)}{time}>\n{body}</testsuite>\n")
    opening = f"<testsuites name={quoteattr(headline(document))} {_attributes(totals)}>\n"
    return "".join(['<?xml version="1.0" encoding="UTF-8"?>\n', opening, *suites, "</testsuites>\n"])


def _suites(document: Report) -> Iterator[tuple[str, str | None, list[_Case]]]:
    for name, record in document["nodes"].items():
        yield name, record["checked_at"], list(_cases(record))
    if of_fabric := fabric_findings(document):
        yield "the fabric", None, list(map(_finding_case, of_fabric))
    if unlisted(document):
        message = f"no result for {counted(unlisted(document), 'node')} of the cluster"
        yield "other parts", None, [_Case("status", "error" if document["merge"] else "skipped", message)]


def _attributes(counts: Counter[str | None]) -> str:
    return (
        f'tests="{counts.total()}" failures="{counts["failure"]}" errors="{counts["error"]}" '
        f'skipped="{counts["skipped"]}"'
    )


def _cases(record: NodeRecord) -> Iterator[_Case]:
    """The first case is the node's status, since a busy node is not ready although no finding fails."""
    status = record["status"]
    element = None if status in GOOD else {"not_selected": "skipped", "not_ready": "failure"}.get(status, "error")
    yield _Case("status", element, ": ".join(filter(None, (label(status), record["reason"]))))
    if status == "not_selected":
        return
    yield from map(_finding_case, record["findings"])
    yield from (_Case(what, "skipped", f"not tested: {why}") for what, why in record["not_tested"].items())


def _finding_case(finding: FindingRecord) -> _Case:
    name = " ".join(filter(None, (finding["check"], finding["component"])))
    if finding["status"] == "pass":
        return _Case(name)
    if finding["status"] == "not_applicable":
        return _Case(name, "skipped", as_text(finding["observed"]))
    seen = f"{as_text(finding['observed'])}; expected {as_text(finding['expected'])}"
    seen += f" ({as_text(finding['switch_ports'])})" if "switch_ports" in finding else ""
    if finding["waiver"]:
        return _Case(name, "skipped", f"waived ({finding['waiver']['reason']}): {seen}")
    return _Case(name, _ELEMENTS[finding["status"]], seen, f"{finding['remedy']} From {finding['source']}")


def _xml(quoted_node: str, case: _Case) -> str:
    opening = f" <testcase classname={quoted_node} name={quoteattr(as_text(case.name))}"
    if case.element is None:
        return f"{opening}/>\n"
    message, details = as_text(case.message), as_text(case.details)
    if case.element == "system-out":
        return f"{opening}><system-out>{escape(f'Warning: {message}. {details}')}</system-out></testcase>\n"
    return f"{opening}><{case.element} message={quoteattr(message)}>{escape(details)}</{case.element}></testcase>\n"
