"""Checks that the nodes which --limit leaves out admit a new node, since this run cannot open their firewalls."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._settings.firewall.addresses import Addresses
from ...module_utils._settings.firewall.facts import Filter
from ...module_utils._settings.firewall.layer import SETTING
from .._base.node_ranges import compress
from .._configure.firewall.peers import addresses_of, parsed
from .._model.finding import Check, Finding, Remedy
from .._model.history import History
from .._model.rules import rule_for
from .._model.run import Node, Run

ADMITTED = Check(
    "recheck.firewall",
    title="The nodes that were left out admit this one",
    reads="their firewalls, as earlier reports have them",
    rule="Unknown if a configured node of the pool that `--limit` leaves out turns away this node's addresses. "
    "Warns in an audit, and with `readiness_firewall: leave`.",
)


def turns_away(layers: list[Filter], node: Node) -> bool:
    addresses = Addresses.of(it for it in addresses_of(node) if not it.startswith("127."))
    return any(addresses - parsed(layer.peers) - parsed(layer.others) for layer in layers)


@rule_for(ADMITTED)
def _admitted(run: Run) -> Iterator[tuple[Node, Finding]]:
    # Most nodes have the same rules, so each set of them is asked once.
    alike: dict[tuple[str | None, str], list[Node]] = {}
    for other in filter(lambda it: _is_configured(run, it), run.earlier_nodes.values()):
        alike.setdefault((other.pool, repr(other.facts.firewall.filters)), []).append(other)
    for node in run.accelerator_nodes:
        groups = [nodes for (pool, _rules), nodes in alike.items() if pool == node.pool]
        if groups and node.name not in run.earlier_nodes:
            closed = [it for nodes in groups if turns_away(nodes[0].facts.firewall.filters, node) for it in nodes]
            yield node, _finding(run, node, closed)


def _is_configured(run: Run, node: Node) -> bool:
    """Whether its firewall was ever opened to peers. One that was only audited has a finding of its own for that."""
    past = run.state(History).past.get(node.name)
    is_pending = past is not None and any(it["setting"] == SETTING for it in past.record["pending_changes"])
    return not is_pending or any(layer.peers for layer in node.facts.firewall.filters)


def _finding(run: Run, node: Node, closed: list[Node]) -> Finding:
    if not closed:
        return ADMITTED.passed("admitted", "admitted")
    names = compress(other.name for other in closed)
    observed = f"it is turned away by {names}"
    if all(other.options.firewall == "leave" for other in closed):
        return ADMITTED.warned(observed, "admitted", Remedy("configure", f"admit {node.name} there on every port."))
    remedy = Remedy("rerun", f"add {names} to --limit, or run without it, so that their firewalls are opened.")
    is_audit = not (run.will_run("rdma") or run.will_run("collective"))
    return ADMITTED.finding("warn" if is_audit else "unknown", observed, "admitted", remedy)
