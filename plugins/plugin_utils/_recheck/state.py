"""What a run knows from its baseline."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._finding import Finding
from .._model import Node, Run

KEY = "baseline"


@dataclass
class Baseline:
    path: str
    report: dict[str, Any]  # report.json without the nodes' facts
    nodes: dict[str, Node]  # as they were then; those in the inventory that had a result
    partners: dict[str, list[Finding]] = field(default_factory=dict)  # the borrowed nodes, and what failed on them

    @property
    def date(self) -> str:
        return str(self.report["run"]["finished_at"])


def baseline_of(run: Run) -> Baseline | None:
    baseline: Baseline | None = run.data.get(KEY)
    return baseline


def earlier_self(run: Run, node: Node) -> Node | None:
    """The node as the baseline saw it, if both runs could inspect it."""
    baseline = baseline_of(run)
    earlier = baseline.nodes.get(node.name) if baseline else None
    return earlier if earlier and earlier.inspected and node.inspected else None
