"""What to tell a scheduler about each node, and whether that is too much at once. The same rules serve all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from .._base.node_ranges import compress
from .._inspect.checks.contact import REACHABLE
from .._model.report_types import SchedulerName
from .._report import drain_reason
from .latest import NodeVerdict

Move = Literal["drain", "reword", "return", "keep", "leave"]


@dataclass
class Seat:
    """A node's place in one scheduler."""

    scheduler: SchedulerName
    name: str  # the scheduler's
    mark: drain_reason.DrainMark | None  # what we took it out of service for
    foreign_hold: str | None = None  # why somebody else keeps it out
    is_switched_off: bool = False  # by the scheduler, to save power


@dataclass
class DrainStep:
    node: str
    seat: Seat
    move: Move  # `keep` is for a drain of ours that stays, and `leave` for a failed node that is not ours to touch
    reason: str  # the one that the scheduler is given, or else why nothing is done
    problem: str | None = None  # why it could not be carried out

    @property
    def is_change(self) -> bool:
        return self.move in ("drain", "reword", "return")


def step_for(verdict: NodeVerdict, seat: Seat) -> DrainStep | None:
    def step(move: Move, reason: str) -> DrainStep:
        return DrainStep(verdict.name, seat, move, reason)

    if seat.foreign_hold:
        return step("leave", seat.foreign_hold) if verdict.failed or seat.mark else None
    if seat.mark is None:
        if seat.is_switched_off and verdict.failed.keys() == {REACHABLE.id}:
            return step("leave", "the scheduler has switched it off")
        return step("drain", drain_reason.written(verdict.failed, verdict.failed_at)) if verdict.failed else None
    # What it was drained for stays in the reason until it has passed, even if the report does not know of it.
    owed = {check: parts for check, parts in seat.mark.parts.items() if not verdict.passes.cover(check, seat.mark)}
    if verdict.failed:
        reason = drain_reason.written(_joined(owed, verdict.failed), max(seat.mark.since, verdict.failed_at))
        return step("keep" if drain_reason.read(reason) == seat.mark else "reword", reason)
    if verdict.why_not_returned or owed:
        return step("keep", verdict.why_not_returned or f"no report shows that it has passed {', '.join(owed)} since")
    return step("return", f"it has passed {', '.join(seat.mark.parts)}")


def _joined(owed: dict[str, list[str]], failed: dict[str, list[str]]) -> dict[str, list[str]]:
    under_load = {check: [drain_reason.UNDER_LOAD] for check in owed if drain_reason.UNDER_LOAD in owed[check]}
    return {**owed, **{check: parts + under_load.get(check, []) for check, parts in failed.items()}}


def over_the_cap(
    verdicts: Mapping[str, NodeVerdict], unreported: int, marked: Iterable[str], steps: list[DrainStep], percent: float
) -> Iterator[str]:
    """Nodes that are `marked` already count too, or a faulty check could drain a whole pool hour by hour."""
    sizes = Counter(verdict.pool for verdict in verdicts.values() if verdict.pool)
    # A node that has never answered, or that the report lacks, is most likely one of the largest pool.
    usual = max(sizes, key=sizes.__getitem__, default="of the nodes")
    sizes[usual] += unreported + sum(bool(it.failed) for it in verdicts.values() if not it.pool)
    added = {step.node for step in steps if step.move == "drain"}
    out: dict[str, set[str]] = {}
    for name in added | set(marked) - {step.node for step in steps if step.move == "return"}:
        out.setdefault((name in verdicts and verdicts[name].pool) or usual, set()).add(name)
    for pool, members in sorted(out.items()):
        cap = max(1, int(round(sizes[pool] * percent / 100, 9)))
        if len(members) > cap and members & added:
            share = f"{len(members)} of the {sizes[pool]} nodes of pool {pool}"
            yield f"{share} would be out, and the cap is {cap}: {compress(members)}."
