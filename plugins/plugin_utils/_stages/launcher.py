"""Stages of the role `launcher`."""

from __future__ import annotations

from .._launch import rounds
from .._model import Decision, Run


def plan(run: Run) -> Decision:
    if rounds.order_images(run):
        return Decision(values={"loads_images": True, "prepares": True})
    if all(group.is_alone for group in rounds.groups_of(run)):
        rounds.order_runs(run)
        return Decision(values={"loads_images": False, "prepares": False})
    rounds.order_heads(run)
    return Decision(values={"loads_images": False, "prepares": True})


def prepare_heads(run: Run) -> Decision:
    rounds.order_heads(run)
    return Decision()


def prepare_members(run: Run) -> Decision:
    rounds.order_members(run)
    return Decision()


def start(run: Run) -> Decision:
    rounds.order_runs(run)
    return Decision()
