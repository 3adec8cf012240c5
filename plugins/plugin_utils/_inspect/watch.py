"""The stage of the role `watch`."""

from __future__ import annotations

from .._base.errors import UserError
from .._model.run import Decision, Run


def begin(run: Run) -> Decision:
    if run.benchmarks_asked or any(node.changes or node.has_lease or node.under_test for node in run.nodes.values()):
        raise UserError("The role watch cannot follow a role that changes or loads nodes. Put the role report first.")
    run.is_watch = run.check_mode = True
    return Decision()
