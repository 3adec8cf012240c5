"""Which launcher can start a run, judged from facts alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..._model.launchers import LAUNCHERS, Launcher, Obstacle, launchers_for
from ..._model.pythons import toolkit_of
from ..._model.run import Node
from .environment import address_of, suite_of

NO_ADDRESS = Obstacle("no management address was found", "set readiness_management_subnet")


def choose(nodes: Sequence[Node], wanted: str | None = None) -> tuple[Launcher, dict[str, str]]:
    """The first launcher that suits the most nodes, and each other node's obstacle to it."""
    candidates = [LAUNCHERS[wanted]] if wanted else launchers_for(nodes[0])
    obstacles = [
        {node.name: str(obstacle) for node in nodes if (obstacle := _obstacle(node, launcher, len(nodes) > 1))}
        for launcher in candidates
    ]
    position = obstacles.index(min(obstacles, key=len))
    return candidates[position], obstacles[position] or other_family(nodes)


def collective_obstacle(node: Node, group: bool) -> Obstacle | None:
    """What keeps the node from a collective, alone or with others, with every launcher that it may use."""
    obstacles = [_obstacle(node, launcher, group) for launcher in launchers_for(node)]
    return obstacles[0] if all(obstacles) else None


def other_family(nodes: Sequence[Node]) -> dict[str, str]:
    """The nodes whose address is of the rarer family, IPv4 or IPv6, each with why it cannot reach the rest."""
    families = {node.name: "IPv6" if ":" in str(address_of(node)) else "IPv4" for node in nodes}
    usual = Counter(families.values()).most_common(1)[0][0]
    reason = f"its management address is not {usual}, as its partners' are; set readiness_management_subnet"
    return {name: reason for name, family in families.items() if family != usual}


def _obstacle(node: Node, launcher: Launcher, group: bool) -> Obstacle | None:
    lacks_address = group and address_of(node) is None
    return launcher.obstacle(node, suite_of(node), group) or (NO_ADDRESS if lacks_address else None)


def other_toolkit(nodes: Sequence[Node], pool: Sequence[Node]) -> dict[Node, str]:
    """Those of `nodes` that would run in another toolkit than most of the pool. Ranks of two NCCLs cannot meet."""
    if not choose(nodes)[0].toolkit(nodes[0], nodes):
        return {}
    labels = {node: toolkit.label for node in pool if (toolkit := toolkit_of(node))}
    counts = Counter(labels.values())
    usual = max((labels[node] for node in nodes if node in labels), key=counts.__getitem__)
    odd = (node for node in nodes if labels.get(node, usual) != usual)
    return {node: f"its toolkit is {labels[node]}, and its partners' is {usual}" for node in odd}
