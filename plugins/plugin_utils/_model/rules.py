"""Rules, which give a check's findings from facts: how one is declared, and how they are applied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ...module_utils._vendors.base import GpuFacts
from . import waivers
from .finding import Check, Finding, NotTested, Scope
from .run import Node, Run

NodeRule = Callable[[Check, Node], Iterable[Finding | NotTested]]
PoolRule = Callable[[Check, list[Node]], Iterable[tuple[Node, Finding]]]
RunRule = Callable[[Run], Iterable[tuple[Node, Finding | NotTested]]]
Facts = TypeVar("Facts", bound=GpuFacts)
Value = TypeVar("Value", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Rule:
    """It only yields. What it would change on a node, it leaves to the stages."""

    checks: tuple[Check, ...]  # all of one scope
    findings: RunRule
    is_follow_up: bool = False  # reads what the other rules have found


def rule_for(*checks: Check, is_follow_up: bool = False) -> Callable[[RunRule], Rule]:
    """Declare `rule(run)`, for several checks at once or for nodes without facts. It yields `(node, finding)`."""
    return lambda rule: Rule(checks, rule, is_follow_up)


def node_check(check_id: str, **about: Any) -> Callable[[NodeRule], Rule]:
    """Declare `rule(check, node)`, asked of every node with accelerators."""
    check = Check(check_id, **about)
    return lambda rule: Rule((check,), for_each_node(check, rule))


def for_each_node(check: Check, rule: NodeRule) -> RunRule:
    return lambda run: ((node, found) for node in run.accelerator_nodes for found in rule(check, node))


def vendor_check(
    facts_type: type[Facts], check_id: str, **about: Any
) -> Callable[[Callable[[Check, Node, Facts], Iterable[Finding | NotTested]]], Rule]:
    """Declare `rule(check, node, gpu)`, asked of one vendor's nodes."""
    return lambda rule: node_check(check_id, **about)(
        lambda check, node: rule(check, node, node.facts.gpu) if isinstance(node.facts.gpu, facts_type) else ()
    )


def pool_check(check_id: str, **about: Any) -> Callable[[PoolRule], Rule]:
    """Declare `rule(check, nodes)`, asked once of each pool. It yields `(node, finding)`."""
    check = Check(check_id, **about, scope="pool")
    return lambda rule: Rule((check,), lambda run: (it for nodes in run.pools.values() for it in rule(check, nodes)))


def apply_rules(run: Run, scopes: Collection[Scope] = ("node", "pool", "run")) -> None:
    """Replace every node's inspection findings with what its facts give now."""
    rules = [rule for rule in run.catalogue.rules if rule.checks[0].scope in scopes]
    found = _findings(run, (rule for rule in rules if not rule.is_follow_up))
    for node in run.nodes.values():
        node.inspection_findings = found.get(node, [])
    for node, findings in _findings(run, (rule for rule in rules if rule.is_follow_up)).items():
        node.inspection_findings += findings


def apply_again(run: Run, *rules: Rule) -> None:
    """Replace what these rules gave the run's nodes, when a stage has learnt more of what they read."""
    for rule in rules:
        found, ids = _findings(run.with_earlier_nodes(), [rule]), {check.id for check in rule.checks}
        for node in run.accelerator_nodes:
            node.inspection_findings = [it for it in node.inspection_findings if it.check not in ids]
            node.inspection_findings += found.get(node, [])


def _findings(run: Run, rules: Iterable[Rule]) -> dict[Node, list[Finding]]:
    """In the order of their checks, and under each node's waivers."""
    found: dict[Node, dict[str, list[Finding]]] = {}
    for node, it in (verdict for rule in rules for verdict in rule.findings(run)):
        if isinstance(it, NotTested):
            node.not_tested[it.what] = it.why
        else:
            found.setdefault(node, {}).setdefault(it.check, []).append(it)
    return {
        node: [waivers.apply(node.waivers, it) for check in sorted(by_check) for it in _folded(by_check[check])]
        for node, by_check in found.items()
    }


def usual_value(values: Iterable[Value]) -> Value | None:
    """The value that more have than any other. None for a tie, which blames nobody."""
    ranked = Counter(values).most_common(2)
    return ranked[0][0] if ranked and (len(ranked) == 1 or ranked[0][1] > ranked[1][1]) else None


def usual_or_greatest(values: Iterable[float]) -> float | None:
    """For a rate or a count that a fault can only lower, where a tie is therefore no doubt."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=None)


def _folded(findings: list[Finding]) -> Iterator[Finding]:
    """Problems stay one for each component. The components that are fine share a finding, to keep reports small."""
    yield from (finding for finding in findings if finding.is_problem)
    for status in ("pass", "not_applicable"):
        alike = [finding for finding in findings if finding.status == status]
        if len(alike) > 1:
            observed, expected = (_common(alike, field) for field in ("observed", "expected"))
            yield replace(alike[0], component=None, observed=observed, expected=expected)
        else:
            yield from alike


def _common(findings: list[Finding], field: str) -> Any:
    values = [getattr(finding, field) for finding in findings]
    if all(value == values[0] for value in values):
        return values[0]
    return {finding.component or "node": value for finding, value in zip(findings, values, strict=True)}
