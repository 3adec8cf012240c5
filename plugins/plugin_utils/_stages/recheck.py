"""Stages of the role `recheck`. A partner is among the run's nodes only while the rails are tested."""

from __future__ import annotations

from .._busy import has_lease_to_release
from .._model import Decision, Run
from .._node_ranges import compress
from .._recheck import partners
from .._recheck.state import baseline_of
from .release import order_release


def plan(run: Run) -> Decision:
    if not run.check_mode:
        partners.order_candidates(run)
    return Decision(values={"nodes": list(run.borrowed)})


def borrow(run: Run) -> Decision:
    run.borrowed = {node.name: node for node in partners.choose(run)}
    run.nodes.update(run.borrowed)
    message = f"Borrowing {compress(run.borrowed)} to test the rails. Nothing on it is changed." if run.borrowed else ""
    return Decision(message, {"partners": list(run.borrowed)})


def give_back(run: Run) -> Decision:
    baseline = baseline_of(run)
    for name, node in run.borrowed.items():
        del run.nodes[name]
        if baseline:
            baseline.partners[name] = [finding for finding in node.stage_findings if finding.counts_as("fail")]
        if has_lease_to_release(run, node):
            order_release(run, node, remove_files=False)
    return Decision()
