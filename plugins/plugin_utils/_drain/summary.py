"""What a drain says at its end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._base.node_ranges import compress
from .._report.names import file_name
from .planning import DrainStep, Move

_SCHEDULERS = {"slurm": "Slurm", "kubernetes": "Kubernetes"}
# As done, and as not done.
_WORDS: dict[Move, tuple[str, str]] = {
    "drain": ("Drained", "Would drain"),
    "return": ("Returned", "Would return"),
    "reword": ("Gave a new reason to", "Would give a new reason to"),
    "keep": ("Still drained:", "Still drained:"),
    "leave": ("Left alone:", "Left alone:"),
}


def nodes_moved(steps: Iterable[DrainStep], *moves: Move) -> set[str]:
    return {step.node for step in steps if step.move in moves and not step.problem}


def headline(steps: list[DrainStep], is_preview: bool, has_trouble: bool) -> str:
    drained, returned = (len(it) for it in (nodes_moved(steps, "drain"), nodes_moved(steps, "return")))
    kept = f"{len(nodes_moved(steps, 'keep', 'reword'))} still drained"
    if is_preview:
        return f"WOULD UPDATE: {drained} to drain, {returned} to return, {kept}"
    return f"{'UPDATED IN PART' if has_trouble else 'UPDATED'}: {drained} drained, {returned} returned, {kept}"


def lines(steps: list[DrainStep], is_preview: bool) -> Iterator[str]:
    alike: dict[tuple[Move, str, str, str | None], list[str]] = {}
    for step in sorted(steps, key=lambda it: list(_WORDS).index(it.move)):
        alike.setdefault((step.move, _SCHEDULERS[step.seat.scheduler], step.reason, step.problem), []).append(step.node)
    for (move, scheduler, reason, problem), names in alike.items():
        done, not_done = _WORDS[move]
        if problem:
            yield f"{not_done.replace('Would', 'Could not')} {compress(names)} in {scheduler}: {problem}"
        else:
            yield f"{not_done if is_preview else done} {compress(names)} in {scheduler}: {reason}"


def artifacts(verdict: str, steps: list[DrainStep]) -> dict[str, object]:
    """For AWX, which templates them in later jobs, so they hold no text from a node."""
    moved = {"drained": nodes_moved(steps, "drain"), "returned": nodes_moved(steps, "return")}
    return {"verdict": verdict, "nodes": {what: compress(map(file_name, it)) for what, it in moved.items() if it}}
