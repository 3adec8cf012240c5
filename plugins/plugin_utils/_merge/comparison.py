"""Asks the checks that compare nodes again, now that each pool is whole."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._inspect.expectation import DECLARED_VALUES, declared_value
from .._model.finding import Finding
from .._model.rules import apply_rules
from .._model.run import Node, Run


def compare_pools(run: Run) -> dict[Node, list[Finding]]:
    """The checks of one node are left as its own run judged them, since a report does not keep all that they read."""
    own_options = {node: node.options for node in run.nodes.values()}
    for nodes in run.pools.values():
        _drop_differing_expectations(nodes)
    apply_rules(run, scopes=("pool", "run"))
    findings = {node: node.inspection_findings for node in own_options}
    for node, options in own_options.items():
        node.options, node.inspection_findings = options, []
    return findings


def _drop_differing_expectations(nodes: list[Node]) -> None:
    """Nodes are not compared in what `readiness_expect` declares. Where they were told different values, they are."""
    differing = (key for key in DECLARED_VALUES if len({declared_value(node, key) for node in nodes}) > 1)
    unset: dict[str, Any] = dict.fromkeys(differing)
    for node in nodes if unset else ():
        node.options = replace(node.options, expect=replace(node.options.expect, **unset))
