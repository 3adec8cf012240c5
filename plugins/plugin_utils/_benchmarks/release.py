"""Stages of the role `release`."""

from __future__ import annotations

from .._base.errors import UserError
from .._engine.leases import has_lease_to_release, send_release
from .._model.run import Decision, Run
from . import health


def read_health(run: Run) -> Decision:
    if not run.borrowed.keys().isdisjoint(run.nodes):
        raise UserError("A partner is still borrowed: import the role recheck with `tasks_from: give_back` first.")
    health.send(run.nodes.values())
    return Decision()


def plan(run: Run) -> Decision:
    health.judge(run, run.nodes.values())
    for node in run.nodes.values():
        node.under_test = None
        if has_lease_to_release(run, node) and run.status(node) != "unreachable":
            send_release(run, node)
    return Decision()
