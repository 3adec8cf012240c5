"""Stages of the role `inspect`."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.lines import join_lines
from .._base.node_ranges import compress
from .._model.run import Decision, Node, Run
from .inspection import absorb_facts, ask_for_facts


def plan(run: Run) -> Decision:
    ask_for_facts(run.nodes.values())
    return Decision()


def judge(run: Run) -> Decision:
    absorb_facts(run)
    pools = (_describe(name, nodes) for name, nodes in run.pools.items())
    return Decision(join_lines([*pools, *_unknown_to_kubernetes(run)]))


def _unknown_to_kubernetes(run: Run) -> Iterator[str]:
    by_problem: dict[str, list[str]] = {}
    for node in run.accelerator_nodes:
        if node.in_kubernetes and node.in_kubernetes.problem and not node.options.ignore_busy:
            by_problem.setdefault(node.in_kubernetes.problem, []).append(node.name)
    outcome = "" if run.is_watch else ", so no load can run there"
    for problem, names in by_problem.items():
        yield f"Kubernetes cannot say what {compress(names)} are doing{outcome}: {problem}"


def _describe(pool: str, nodes: list[Node]) -> str:
    fullest = max(nodes, key=lambda node: (len(node.facts.gpu.devices), len(node.networks.rails)))
    networks = fullest.networks
    storage = [name for name, port in networks.roles.items() if port.role == "storage"]
    parts = [
        f"{len(fullest.facts.gpu.devices)} accelerators each",
        f"rails {compress(rail.name for rail in networks.rails)} ({networks.fabric})" if networks.rails else "no rails",
        f"storage {compress(storage)}" if storage else "",
        f"management {networks.management.interface}" if networks.management else "",
    ]
    return f"Pool {pool}: {compress(node.name for node in nodes)}; {'; '.join(filter(None, parts))}"
