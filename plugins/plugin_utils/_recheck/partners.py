"""A repaired node's rails are tested against a good node of its pool, which is loaded but never changed."""

from __future__ import annotations

from dataclasses import replace

from .._busy import keep_load_off_slurm_nodes
from .._finding import Check, Remedy
from .._inspection import absorb_facts, order_facts
from .._model import Node, Run
from .._report.hardware import parts

PARTNER = Check(
    "recheck.partner",
    title="A re-check has a good node to test against",
    reads="readiness_baseline and node_facts",
    rule="Warns if no node that passed in the baseline can be borrowed, because each one tried is busy, unreachable, "
    "failing or no longer the same hardware.",
    needs_load=True,
)
_CANDIDATES = 3


def order_candidates(run: Run) -> None:
    """They are inspected again, since the baseline does not say what they are doing now."""
    named = run.earlier_nodes.get(run.variables["readiness_partner"])
    for pool, nodes in run.pools.items():
        if any(node.is_usable and node.networks.rails for node in nodes):
            good = [node for node in run.earlier_nodes.values() if node.pool == pool]
            for node in [named] if named and named.pool == pool else good[:_CANDIDATES]:
                run.borrowed[node.name] = Node(node.name, node.variables, node.connection_address)
    order_facts(run.borrowed.values())


def choose(run: Run) -> list[Node]:
    """At most one for each pool."""
    if not run.borrowed:
        return []
    candidates = replace(run, nodes=run.borrowed, earlier_nodes={}, data={})
    absorb_facts(candidates)
    keep_load_off_slurm_nodes(candidates)
    chosen = []
    for pool, nodes in run.pools.items():
        tried = [node for name, node in run.borrowed.items() if run.earlier_nodes[name].pool == pool]
        objections = {node.name: _objection(node, run.earlier_nodes[node.name]) for node in tried}
        partner = next((node for node in tried if objections[node.name] is None), None)
        if partner:
            chosen.append(_as_in_baseline(partner, run.earlier_nodes[partner.name]))
        remedy = Remedy("configure", "name an idle node that passed with readiness_partner, then run again.")
        for node in nodes if tried else ():
            node.add(
                PARTNER.advised(bool(partner), partner.name if partner else objections, "a good, idle node", remedy)
            )
    return chosen


def _objection(node: Node, earlier: Node) -> str | None:
    if node.inspected is None:
        return "gives no answer"
    if node.busy:
        return f"is busy ({node.busy})"
    failed = [finding.check for finding in node.findings if finding.counts_as("fail")]
    if failed or not node.is_usable:
        return f"fails {failed[0]} now" if failed else "cannot be loaded"
    return None if _serials(node) == _serials(earlier) else "has other hardware than in the baseline"


def _serials(node: Node) -> set[tuple[str, str | None]]:
    return {(part["name"], part["serial"]) for part in parts(node.facts)}


def _as_in_baseline(node: Node, earlier: Node) -> Node:
    """Alone, a node cannot tell its pool, nor always its rails."""
    node.pool = earlier.pool
    if [rail.name for rail in node.networks.rails] != [rail.name for rail in earlier.networks.rails]:
        node.networks = earlier.networks
    return node
