"""Stages of the role `release`."""

from __future__ import annotations

from .._busy import has_lease_to_release, lease_args
from .._model import Decision, Node, Run

STEP = "internal_release"


def plan(run: Run) -> Decision:
    for node in run.nodes.values():
        if has_lease_to_release(run, node) and run.status(node) != "unreachable":
            order_release(run, node, remove_files=False)
    return Decision()


def order_release(run: Run, node: Node, remove_files: bool) -> None:
    args = {"lease": lease_args(run, node), "remove_files": remove_files}
    node.order(STEP, STEP, args, 3 * node.variables["readiness_probe_timeout"] + 60)
