"""A failure stands until the same test passes on that node. So does a bad reading whose cause is in doubt."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

from ..finding import Finding, LoadTest
from . import proofs

# Where their tool is missing or says nothing these checks do not apply, which is no pass.
_NEEDS_A_TOOL = (
    *("rdma.cable", "bmc.fans", "bmc.power_supplies", "gpu.idle_memory", "history.missing_parts"),
    *("host.nvme_health", "npu.firmware"),
)
# On a busy node this one only warns of the same reading.
_NEEDS_A_PASS = "gpu.idle_memory"
_APPLIED = "settings.applied"
# A run may see nothing of the fabric and still be ready, so only a verdict of the same check clears one of these.
_FABRIC = "fabric."


@dataclass(frozen=True)
class Testimony:
    """What one report says of one node."""

    run_id: str
    accounts_for: Container[str | None]  # the runs whose standing failures that report has taken over
    checked_at: str
    findings: Sequence[Finding]

    def since(self, moment: str) -> list[Finding]:
        return [finding for finding in self.findings if (finding.seen_at or self.checked_at) > moment]


def bears_on_failures(finding: Finding) -> bool:
    """Of an older result, only these findings need to be kept."""
    is_answer = finding.check in (proofs.INSPECTED, proofs.PATH, *_NEEDS_A_TOOL) or finding.check.startswith(_FABRIC)
    return finding.is_problem or is_answer or proofs.is_measurement(finding)


def combined(newest: Testimony, others: Sequence[Testimony]) -> list[Finding]:
    """The newest result's findings, with the failures that stand when all reports are heard."""
    everyone = [newest, *others]

    def stands(failure: Finding, carrier: Testimony) -> bool:
        """A report that the carrier has heard did not disprove it then, whatever its date."""
        unheard = (it for it in everyone if it.run_id not in carrier.accounts_for)
        return not any(is_disproved(failure, it.since(failure.seen_at or "")) for it in unheard)

    findings = [it for it in newest.findings if not (it.is_against and it.seen_at) or stands(it, newest)]
    for testimony in others:
        if not any(testimony.run_id in other.accounts_for for other in everyone):
            failures = dated(testimony.findings, testimony.checked_at)
            findings += [it for it in failures if stands(it, testimony) and not _is_among(it, findings)]
    return findings


def dated(findings: Iterable[Finding], checked_at: str) -> list[Finding]:
    """What counts against a node, ready to be carried into another result."""
    return [replace(it, seen_at=it.seen_at or checked_at) for it in findings if it.is_against]


def still_standing(failures: Iterable[Finding], now: Sequence[Finding]) -> list[Finding]:
    return not_among((failure for failure in failures if not is_disproved(failure, now)), now)


def not_among(failures: Iterable[Finding], now: Sequence[Finding]) -> list[Finding]:
    return [failure for failure in failures if not _is_among(failure, now)]


def is_disproved(failure: Finding, later: Sequence[Finding]) -> bool:
    """Whether one later run repeated the test. If it failed again, that run has a failure of its own."""
    if failure.check == "node.reachable":
        return any(finding.check != failure.check for finding in later)
    if failure.check.startswith(_FABRIC):
        answers = {finding.status for finding in later if finding.check == failure.check}
        if not answers or "not_applicable" in answers:
            return False
    if failure.test:
        return _was_retested(failure, failure.test, later)
    return _was_inspected(failure, [finding for finding in later if finding.test is None])


def _was_retested(failure: Finding, test: LoadTest, later: Sequence[Finding]) -> bool:
    measured = [it.test for it in later if it.test and proofs.is_measurement(it)]
    names = (test.name, proofs.HEALTH)
    retest = [it for it in later if it.test and it.test.name in names and it.test.on_cpu <= test.on_cpu]
    if LoadTest(proofs.HEALTH) not in measured or any(it.status == "unknown" for it in retest):
        return False
    # A device that lost a vote is not cleared by a run with too few devices to vote.
    if {it.status for it in retest if it.check == failure.check} == {"not_applicable"}:
        return False
    if failure.check == proofs.PATH:
        again = [it.status for it in retest if (it.check, it.component) == (failure.check, failure.component)]
        # Being slow clears a path that carried nothing, but not one that was slow.
        return "pass" in again or (bool(again) and failure.status == "fail")
    return any(proofs.is_as_hard(it, test) for it in measured)


def _was_inspected(failure: Finding, later: Sequence[Finding]) -> bool:
    if not any(finding.check == proofs.INSPECTED for finding in later):
        return False
    if failure.check == _APPLIED:
        return not any(finding.is_pending for finding in later)
    answers = [finding for finding in later if finding.check == failure.check]
    if failure.check in _NEEDS_A_TOOL and any(
        it.status == "not_applicable" and it.component in (None, failure.component) for it in answers
    ):
        return False
    if failure.check == _NEEDS_A_PASS and any(it.is_problem and it.component == failure.component for it in answers):
        return False
    if answers:
        # An audit only warns of a setting that a full run failed to make.
        return not any(it.status == "unknown" or it.is_pending for it in answers)
    return not any(it.status == "unknown" for it in later)


def _is_among(failure: Finding, findings: Iterable[Finding]) -> bool:
    """Whether it would only repeat one of them, which takes as much to clear."""
    return any(
        (it.check, it.component, it.status) == (failure.check, failure.component, failure.status)
        and it.is_against
        and (it.observed == failure.observed or failure.status == "unknown" or (failure.test and not it.waiver))
        and (failure.test is None or (it.test is not None and proofs.is_as_hard(it.test, failure.test)))
        for it in findings
    )
