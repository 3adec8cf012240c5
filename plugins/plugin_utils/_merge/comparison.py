"""Asks the checks that compare a pool's nodes again, now that each pool is whole."""

from __future__ import annotations

from .._benchmarks.tools import TOOLS
from .._expectation import DECLARED_VALUES
from .._finding import Finding
from .._judging import judge
from .._model import Node, Run


class _WithoutPools(Run):
    @property
    def pools(self) -> dict[str, list[Node]]:
        return {}


def compare_pools(run: Run) -> dict[Node, list[Finding]]:
    left_alone = _checks_of_one_node(run)
    own_variables = {node: node.variables for node in run.nodes.values()}
    for nodes in run.pools.values():
        _forget_unshared_orders(nodes)
    judge(run)
    findings = {}
    for node, variables in own_variables.items():
        findings[node] = [finding for finding in node.inspection_findings if finding.check not in left_alone]
        node.variables, node.inspection_findings = variables, []
    return findings


def _checks_of_one_node(run: Run) -> set[str]:
    """Those that need no pool. Only their part can judge them, since a report does not keep all that they read."""
    judge(_WithoutPools(run.nodes))
    # Whether a missing tool counts depends on what the part was asked to run.
    return {TOOLS.id, *(finding.check for node in run.nodes.values() for finding in node.inspection_findings)}


def _forget_unshared_orders(nodes: list[Node]) -> None:
    """A declared value is not compared, so two pods that were each told their own driver would never meet."""
    unshared = dict.fromkeys(key for key in DECLARED_VALUES if len({node.expected(key) for node in nodes}) > 1)
    for node in nodes if unshared else ():
        node.variables = {**node.variables, "readiness_expect": {**node.variables["readiness_expect"], **unshared}}
