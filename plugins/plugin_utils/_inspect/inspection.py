"""From replies of `node_facts` to judged nodes. Used at the start, and again for the nodes that were changed."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...module_utils._facts import NodeFacts, deadline_s
from .._base.deserialize import load
from .._engine.leases import busy_by_facts
from .._kubernetes import asking
from .._model.calls import Answered, Call, Failed, Failure
from .._model.networks import Networks
from .._model.rules import apply_rules
from .._model.run import Node, Run
from .._vendors.registry import vendor_of
from .discovery.management import find_management
from .discovery.pools import align_rails, assign_pools
from .discovery.rails import discover_rails

FACTS = Call("node_facts", lambda result: _read_facts(result["ansible_facts"]["node_facts"]), root_optional=True)


def ask_for_facts(nodes: Iterable[Node], foreseen: Failure | None = None) -> None:
    call = replace(FACTS, foreseen=foreseen)
    for node in (node for node in nodes if not node.is_absent):
        node.send(call, {"tools_dir": node.options.tools_dir}, deadline_s(node.options.probe_timeout))


def absorb_facts(run: Run) -> None:
    """Take the replies that came, then discover networks and pools and judge all nodes."""
    for node in run.nodes.values():
        answer = node.receive(FACTS)
        if isinstance(answer, Answered | Failed):
            _take_facts(node, answer)
    run.catalogue.read_history(run)
    asking.ask(run, (node for node in run.nodes.values() if node.in_kubernetes is None))
    for node in run.accelerator_nodes:
        node.networks = _networks(node)
    fleet = run.with_earlier_nodes()
    assign_pools(fleet.accelerator_nodes)
    for nodes in fleet.pools.values():
        if vendor_of(nodes[0]).own_rails is None:
            align_rails(nodes)
    judge_facts(run)


def judge_facts(run: Run) -> None:
    """Work out who is busy, every finding of inspection, and what is still to change."""
    fleet = run.with_earlier_nodes()
    for node in fleet.accelerator_nodes:
        node.busy = node.busy or busy_by_facts(run, node)
    apply_rules(fleet)
    for node in fleet.nodes.values():
        node.pending_changes = []
    for node, change in (it for setting in run.catalogue.settings for it in setting.changes(fleet)):
        node.pending_changes.append(change)


def inspected_again(run: Run, nodes: Iterable[Node]) -> dict[str, Node]:
    """Copies of the nodes as their replies show them now, judged among the whole fleet. The run stays as it is."""
    again = {node.name: node for node in nodes}
    view = replace(
        run,
        nodes={name: copy.copy(node) for name, node in {**run.nodes, **again}.items()},
        earlier_nodes={name: copy.copy(node) for name, node in run.earlier_nodes.items()},
        states=dict(run.states),
    )
    absorb_facts(view)
    return {name: view.nodes[name] for name in again}


def _read_facts(facts: dict[str, Any]) -> NodeFacts | str:
    """Or why sections of them are missing."""
    return "; ".join(problem["reason"] for problem in facts["problems"]) or load(NodeFacts, facts)


def _take_facts(node: Node, answer: Answered[NodeFacts | str] | Failed) -> None:
    node.inspected = None
    node.contact = answer.reply if answer.reply.failure else replace(answer.reply, result={})
    if isinstance(answer, Failed):
        node.contact.failure, node.contact.reason = answer.kind, answer.reason
    elif isinstance(answer.value, str):
        node.contact.failure, node.contact.reason = "failed", answer.value
    else:
        node.inspected = answer.value


def _networks(node: Node) -> Networks:
    management, doubt = find_management(
        node.facts.network,
        node.options.management_subnet,
        node.connection_address,
        node.options.storage_subnets,
    )
    own_rails = vendor_of(node).own_rails
    networks = Networks(own_rails(node.facts), management=management) if own_rails else discover_rails(node, management)
    networks.doubts.extend([doubt] if doubt else [])
    return networks
