"""What surrounds every stage: its phase is timed, and each problem is told as soon as it is found."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

from .._base.lines import join_lines, shortened
from .._base.node_ranges import compress
from .._base.packing import is_unpacked
from .._engine.masking import Masker
from .._model.busy import IDLE
from .._model.finding import PROBLEMS, Finding
from .._model.run import Decision, Run
from .._model.subnets import KnownSubnets, under_waivers
from .._report.console import WIDTH, node_ranges
from .._report.wording import as_text, counted
from .catalogue import stage_named
from .entering import judges_readiness

_MOST_LINES = 8
_PARTS_WIDTH = 40


@dataclass
class _Told:
    problems: set[tuple[str | None, str, str, str | None]] = field(default_factory=set)


def take_stage(name: str, waves: list[int], run: Run) -> Decision:
    run.timing.note(name, time.monotonic())
    decision = stage_named(name)(run, *waves)
    # A watch tells only what is new, and from the report on the summary says it all.
    if not judges_readiness(run) or run.is_watch or run.timing.phase in ("report", "merge", "drain"):
        return decision
    problems = _untold(run)
    if not problems:
        return decision
    # Masked before they are shortened, since half a secret would not be recognised.
    lines = [shortened(line, WIDTH) for line in map(Masker.of(run).text, _lines(problems))]
    # Problems come first, since the stage's own words are about what it starts next.
    return replace(decision, message=join_lines([*lines, *filter(None, [decision.message])]))


def _untold(run: Run) -> list[tuple[str | None, Finding]]:
    found: list[tuple[str | None, Finding]] = [
        (node.name, finding)
        for node in run.nodes.values()
        for kind in ("inspection_findings", "stage_findings")
        if is_unpacked(node, kind)
        for finding in getattr(node, kind)
    ]
    if run.timing.phase in ("fabric", "health") and run.state(KnownSubnets).now:
        found += ((None, it.finding) for subnet in under_waivers(run, run.nodes.values()) for it in subnet.findings)
    problems = {
        (name, it.check, it.status, it.component): (name, it)
        for name, it in found
        if it.is_problem and not it.waiver and (not it.is_pending or it.check == IDLE.id)
    }
    told = run.state(_Told).problems
    new = [problem for key, problem in problems.items() if key not in told]
    told.update(problems)
    return new


def _lines(problems: list[tuple[str | None, Finding]]) -> list[str]:
    alike: dict[tuple[int, str], list[tuple[str | None, Finding]]] = {}
    for name, finding in problems:
        alike.setdefault((PROBLEMS.index(finding.status), finding.check), []).append((name, finding))
    lines = [_line(alike[key]) for key in sorted(alike)]
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[: _MOST_LINES - 1], f"Found {counted(len(lines) - _MOST_LINES + 1, 'more problem')}."]


def _line(alike: list[tuple[str | None, Finding]]) -> str:
    first = alike[0][1]
    nodes = node_ranges(name for name, _finding in alike if name) or "the fabric"
    parts = compress(as_text(it.component) for _name, it in alike if it.component)
    parts = parts if len(parts) <= _PARTS_WIDTH else ""
    seen = as_text(first.observed)
    example = "for example, " * any(as_text(it.observed) != seen for _name, it in alike)
    return f"Found {first.status.upper()} {first.check} on {f'{nodes} {parts}'.strip()}: {example}{seen}"
