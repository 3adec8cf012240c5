"""Checks of errors that are counted: one rule for the count since boot, and one for its growth under load."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from ...module_utils._base.problem import Problem
from .finding import Check, Finding, NotTested, Remedy, Status
from .rules import Rule, for_each_node
from .run import Node, Run

KERNEL_LOG = "dmesg and journalctl -k -b"
_MOST_NAMED = 3


class Limits(NamedTuple):
    warns_from: float = math.inf
    fails_from: float = math.inf

    def status(self, count: int) -> Status:
        return "fail" if count >= self.fails_from else "warn" if count >= self.warns_from else "pass"


class Gravity(NamedTuple):
    since_boot: Limits
    under_load: Limits


FATAL = Gravity(Limits(fails_from=1), Limits(fails_from=1))
SERIOUS = Gravity(Limits(1), Limits(fails_from=1))
MINOR = Gravity(Limits(1), Limits(1))
NOISE = Gravity(Limits(), Limits(1))
# A healthy link corrects an error now and then, above all while it trains. The limits are this project's choice.
CORRECTED = Gravity(Limits(1000), Limits(100, 10_000))
CORRECTED_RULE = "Corrected errors warn from 1,000 since boot. Under load they warn from 100 and fail from 10,000."


@dataclass(frozen=True)
class Tally:
    key: Hashable  # the same in every inspection, even if the part has lost its name since
    component: str | None
    what: str  # in the plural, such as "fatal PCIe errors at 0000:00:03.0"
    count: int
    gravity: Gravity
    remedy: Remedy
    last_s: float = 0.0
    source: str | None = None


# Gives the tallies, and a finding where something is unknown or does not apply.
TallyRule = Callable[[Check, Node], Iterable[Tally | Finding | NotTested]]


@dataclass(frozen=True, eq=False)
class _CountRule(Rule):
    tallies: TallyRule = field(kw_only=True)


def count_check(check_id: str, **about: Any) -> Callable[[TallyRule], Rule]:
    """Declare `rule(check, node)`, asked of every node with accelerators before and after the load."""
    check = Check(check_id, **about)
    return lambda rule: _CountRule((check,), for_each_node(check, partial(_since_boot, rule)), tallies=rule)


def _since_boot(tallies: TallyRule, check: Check, node: Node) -> list[Finding | NotTested]:
    said = list(tallies(check, node))
    judged = [(it, it.count, it.gravity.since_boot) for it in said if isinstance(it, Tally)]
    findings = [*(it for it in said if isinstance(it, Finding)), *_findings(check, judged, "since boot")]
    findings = findings or [check.passed("only harmless errors" if judged else "none", "none")]
    return [*findings, *(it for it in said if isinstance(it, NotTested))]


def growth(run: Run, before: Node, after: Node) -> dict[str, list[Finding]]:
    """For each of these checks that could be read the first time, what has been added since."""
    grown = {}
    for check, rule in ((it.checks[0], it.tallies) for it in run.catalogue.rules if isinstance(it, _CountRule)):
        said = list(rule(check, before))
        if not any(isinstance(it, Finding) and it.status == "unknown" for it in said):
            earlier = {it.key: it for it in said if isinstance(it, Tally)}
            tallies = (it for it in rule(check, after) if isinstance(it, Tally))
            judged = [(it, _added(earlier.get(it.key), it), it.gravity.under_load) for it in tallies]
            grown[check.id] = list(_findings(check, judged, "under load"))
    return grown


def _added(before: Tally | None, after: Tally) -> int:
    return max(after.count - before.count, int(after.last_s > before.last_s)) if before else after.count


def _findings(check: Check, judged: list[tuple[Tally, int, Limits]], when: str) -> Iterator[Finding]:
    """One for each component, of its worst errors."""
    told = set()
    for status in ("fail", "warn"):
        by_component: dict[str | None, list[tuple[Tally, int]]] = {}
        for tally, count, limits in judged:
            if limits.status(count) == status and tally.component not in told:
                by_component.setdefault(tally.component, []).append((tally, count))
        for component, found in by_component.items():
            told.add(component)
            named = [f"{tally.what}: {count} {when}" for tally, count in found[:_MOST_NAMED]]
            observed = "; ".join(named + [f"and {len(found) - len(named)} more"] * (len(found) > len(named)))
            yield check.finding(status, observed, "none", found[0][0].remedy, component, found[0][0].source)


def unread_log(check: Check, problem: Problem) -> Finding:
    advice = f"make `{problem.source}` print the kernel log as root; if the log was cleared, reboot the node."
    return check.unknown(problem.reason, Remedy("configure", advice), source=problem.source)
