"""Checks, and the findings that they give."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from ...module_utils._base.problem import Problem

Status = Literal["pass", "warn", "fail", "unknown", "not_applicable"]
PROBLEMS: tuple[Status, ...] = ("fail", "unknown", "warn")  # the worst first
Scope = Literal["node", "pool", "run"]
RemedyKind = Literal["rerun", "configure", "reset", "reseat", "return"]

REMEDY_LABELS: dict[RemedyKind, str] = {
    "rerun": "Rerun to fix",
    "configure": "Configure",
    "reset": "Reset",
    "reseat": "Reseat",
    "return": "Return to the vendor",
}


@dataclass(frozen=True, slots=True)
class Remedy:
    kind: RemedyKind
    advice: str  # continues the label, so it starts in lower case

    def __str__(self) -> str:
        return f"{REMEDY_LABELS[self.kind]}: {self.advice}"


_A_MEASUREMENT = "a measurement"


@dataclass(frozen=True, slots=True)
class Accepted:
    """A finding on one node as a waiver first covered it."""

    check: str
    reason: str  # the waiver's
    component: str | None
    status: Status
    observed: str


@dataclass(frozen=True, slots=True)
class Waiver:
    check: str
    reason: str
    nodes: tuple[str, ...] = ()
    component: str | None = None
    expires: str | None = None
    observed: str | None = None
    # What it has accepted on the node that holds it, and on any node. With neither, it accepts what it finds.
    accepted_here: tuple[Accepted, ...] = field(default=(), compare=False)
    accepted_anywhere: tuple[Accepted, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class LoadTest:
    """A test under load, and how hard it was."""

    name: str
    effort: int = 0  # seconds of a soak, DCGM's level, or a collective's validation passes
    nodes: int = 0  # in the group, where its size matters
    on_cpu: bool = False  # a collective between CPUs, which clears nothing that the accelerators have failed
    max_bytes: int = 0  # a collective's largest message; smaller ones are held to lower marks
    across_domains: bool = False  # whether the group reached over more than one domain


@dataclass(slots=True)
class Finding:
    check: str
    status: Status
    component: str | None = None
    observed: Any = None
    expected: Any = None
    source: str | None = None
    remedy: Remedy | None = None
    waiver: Waiver | None = None
    test: LoadTest | None = None  # None for a finding of inspection
    seen_at: str | None = None  # if it is from another run than the node's other findings
    # Of the parts that it named when it was first reported. Names move to other parts when one is taken out.
    serials: list[str] = field(default_factory=list, compare=False)

    @property
    def is_problem(self) -> bool:
        return self.status in PROBLEMS

    @property
    def is_against(self) -> bool:
        """A failure, or a bad reading whose cause is in doubt. That nothing could be measured is neither."""
        return self.status == "fail" or (self.status == "unknown" and self.expected != _A_MEASUREMENT)

    @property
    def is_pending(self) -> bool:
        """A warning of something that the run did not get to, such as a setting under --check."""
        return self.status == "warn" and self.remedy is not None and self.remedy.kind == "rerun"

    def counts_as(self, status: Status) -> bool:
        return self.status == status and self.waiver is None


@dataclass(frozen=True)
class NotTested:
    """What a rule yields, beside its findings, for the report's list of what was not tested."""

    what: str
    why: str


@dataclass(frozen=True)
class Check:
    """One thing that is asked of a node. docs/reference/checks.md is written from these."""

    id: str
    title: str  # what holds when it passes, such as "Rails run at full rate"
    reads: str  # the file or command; a finding's source unless it gives its own
    rule: str  # when it fails or warns, and where the threshold comes from
    waivable: bool = True
    needs_load: bool = False  # gives findings only in a run with benchmarks
    scope: Scope = "node"  # the nodes that are compared. A merge asks again all but the checks of one node.

    def finding(
        self,
        status: Status,
        observed: Any = None,
        expected: Any = None,
        remedy: Remedy | None = None,
        component: str | None = None,
        source: str | None = None,
    ) -> Finding:
        remedy = None if status in ("pass", "not_applicable") else remedy
        return Finding(self.id, status, component, observed, expected, source or self.reads, remedy)

    def passed(self, observed: Any = None, expected: Any = None, **about: str | None) -> Finding:
        return self.finding("pass", observed, expected, None, **about)

    def warned(self, observed: Any, expected: Any, remedy: Remedy, **about: str | None) -> Finding:
        return self.finding("warn", observed, expected, remedy, **about)

    def failed(self, observed: Any, expected: Any, remedy: Remedy, **about: str | None) -> Finding:
        return self.finding("fail", observed, expected, remedy, **about)

    def required(self, holds: bool, observed: Any, expected: Any, remedy: Remedy, **about: str | None) -> Finding:
        """Passes if `holds`, and fails otherwise."""
        return self.finding("pass" if holds else "fail", observed, expected, remedy, **about)

    def advised(self, holds: bool, observed: Any, expected: Any, remedy: Remedy, **about: str | None) -> Finding:
        """Passes if `holds`, and warns otherwise."""
        return self.finding("pass" if holds else "warn", observed, expected, remedy, **about)

    def unknown(self, reason: str, remedy: Remedy | None = None, **about: str | None) -> Finding:
        remedy = remedy or Remedy("configure", "make it readable on the node, then run again.")
        return self.finding("unknown", reason, _A_MEASUREMENT, remedy, **about)

    def unreadable(self, problem: Problem, component: str | None = None) -> Finding:
        remedy = Remedy("configure", f"make `{problem.source}` work as root on the node, then run again.")
        return self.unknown(problem.reason, remedy, component=component, source=problem.source)

    def not_applicable(self, reason: str, **about: str | None) -> Finding:
        return self.finding("not_applicable", reason, None, None, **about)
