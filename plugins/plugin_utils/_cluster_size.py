"""Keeps one slice of an AWX job from passing for the whole cluster."""

from __future__ import annotations

from collections.abc import Container

from ._errors import UserError
from ._model import Run

_WORKFLOW_MARKS = ("awx_workflow_job_id", "tower_workflow_job_id")


def require_whole_inventory(run: Run, variable_names: Container[str]) -> None:
    """A slice gets an inventory of only its own hosts. All that shows is that it runs in a workflow."""
    expected, found = run.variables["readiness_node_count"], len(run.nodes) + len(run.not_selected)
    if expected is None and any(mark in variable_names for mark in _WORKFLOW_MARKS):
        raise UserError(
            "No node was touched: in an AWX workflow, set readiness_node_count to the size of the cluster. "
            "Nothing else tells a whole inventory from one slice of it."
        )
    if expected not in (None, found):
        raise UserError(
            f"No node was touched: readiness_node_count is {expected}, but the inventory has {found}. "
            "In AWX, job slicing must be 1, since a slice cannot compare or pair its nodes with the rest. "
            "To work on some of the nodes, use a limit."
        )
