"""Which of the nodes that --limit leaves out are worth asking to be a partner."""

from __future__ import annotations

from .._base.errors import UserError
from .._base.node_ranges import compress
from .._model.evidence import proofs
from .._model.history import history_of, standing_failures
from .._model.run import Node, Run
from .._model.standing import carried_standing

_CANDIDATES = 3


def candidates(run: Run, pool: str, nodes: list[Node]) -> list[Node]:
    """For the selected nodes of a pool that can be loaded. A failed path is repeated with its other end."""
    history = history_of(run)
    far_ends = {it.component for node in nodes for it in standing_failures(run, node) if it.check == proofs.PATH}
    eligible = [node for node in _eligible(run, far_ends) if node.pool == pool]
    across_path = [node for node in eligible if node.name in far_ends]
    # Without a baseline, --limit keeps load off the other nodes unless the tests cannot do without them.
    if not nodes or not (history.baseline or across_path or len(nodes) == 1):
        return []
    named = [node for node in eligible if node.name == run.options.partner]
    eligible.sort(key=lambda node: carried_standing(run, history.past[node.name]).status != "ready")
    return named or list(dict.fromkeys([*across_path, *eligible]))[:_CANDIDATES]


def _eligible(run: Run, far_ends: set[str | None]) -> list[Node]:
    """Nothing may stand against them. A pass that is too old will do, since they are inspected again."""
    return [
        node
        for name, node in run.earlier_nodes.items()
        if all(it.check == proofs.PATH and name in far_ends for it in standing_failures(run, node))
    ]


def require_named_partner(run: Run) -> None:
    partner = run.options.partner
    if not (partner and history_of(run).baseline):
        return
    names = [node.name for node in _eligible(run, {partner})]
    if partner not in names:
        raise UserError(
            f"No node was changed: readiness_partner is {partner!r}; it must be a node that passed in the baseline "
            f"and that --limit leaves out. Those are: {compress(names) or 'none'}."
        )
