"""Keeps a part of the inventory from passing for the whole cluster."""

from __future__ import annotations

from ._errors import UserError
from ._model import Run


def require_whole_inventory(run: Run) -> None:
    """AWX gives each slice of a job an inventory with only its own hosts, and no variable that says so."""
    expected, found = run.variables["readiness_node_count"], len(run.nodes) + len(run.not_selected)
    if expected is not None and found != expected:
        raise UserError(
            f"No node was touched: the inventory has {found} of these nodes, but readiness_node_count is {expected}. "
            "In AWX, job slicing must be 1: a slice cannot compare or pair its nodes with the rest. "
            "To work on some nodes, use a limit."
        )
