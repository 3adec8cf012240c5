"""A value of `readiness_expect` that a node has failed on is kept, so that leaving it out is no repair."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, replace

from .._inspect.expectation import ORDER_CHECKS, is_about
from .._model.finding import Finding
from .._model.run import Node
from .._store import json_file, variables
from .results import NodeResult


def hold_to(node: Node, result: NodeResult, standing: Iterable[Finding]) -> None:
    failed = [it for it in standing if it.check in ORDER_CHECKS and it.counts_as("fail")]
    result = result.last_inspected or result
    if not failed or "variables" not in result.record:
        return
    with json_file.blaming(f"No node was changed: {result.source.name}"):
        then = variables.restored(result.source.report, result.record, ["readiness_expect"], {}).expect
    now = node.options.expect
    kept = {
        key: value
        for key, value in asdict(then).items()
        if value is not None and getattr(now, key) is None and any(is_about(key, it.check, it.source) for it in failed)
    }
    if kept:
        node.options = replace(node.options, expect=replace(now, **kept))
