"""Stages of the role `launcher`."""

from __future__ import annotations

from ..._base.errors import UserError
from ..._model.run import Decision, Run
from . import rounds


def plan(run: Run) -> Decision:
    if not rounds.groups_of(run):
        raise UserError("The role launcher is a step of the role benchmark_collective; use that one.")
    if rounds.send_images(run):
        return Decision(values={"loads_images": True, "prepares": True})
    if all(group.is_alone for group in rounds.groups_of(run)):
        rounds.send_runs(run)
        return Decision(values={"loads_images": False, "prepares": False})
    rounds.send_heads(run)
    return Decision(values={"loads_images": False, "prepares": True})


def prepare_heads(run: Run) -> Decision:
    rounds.send_heads(run)
    return Decision()


def prepare_members(run: Run) -> Decision:
    rounds.send_members(run)
    return Decision()


def start(run: Run) -> Decision:
    rounds.send_runs(run)
    return Decision()
