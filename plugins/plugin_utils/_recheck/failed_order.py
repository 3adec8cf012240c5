"""A value of `readiness_expect` that a node has failed on is kept, so that leaving it out is no repair."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from .._inspect.expectation import ORDER_CHECKS, is_about
from .._model.finding import Finding
from .._model.run import Node
from .._store import json_file, variables
from .results import NodeResult


def hold_to(node: Node, result: NodeResult, standing: Iterable[Finding]) -> None:
    failed = [it for it in standing if it.check in ORDER_CHECKS and it.counts_as("fail")]
    now, result = node.options.expect, result.last_inspected or result
    undeclared = (key for key, value in vars(now).items() if value is None)
    left_out = [key for key in undeclared if any(is_about(key, it.check, it.source) for it in failed)]
    if not left_out or "variables" not in result.record:
        return
    with json_file.blaming(f"No node was changed: {result.source.name}"):
        then = variables.restored(result.source.report, result.record, ["readiness_expect"], {}).expect
    if kept := {key: getattr(then, key) for key in left_out if getattr(then, key) is not None}:
        node.options = replace(node.options, expect=replace(now, **kept))
