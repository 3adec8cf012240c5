"""What each waiver has accepted so far. Reports keep it, so that a later and worse finding counts again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from .. import waivers
from ..finding import Accepted, Finding, Waiver
from ..run import Node

_Key = tuple[str, str]


def bind_to_earlier(earlier: Mapping[Node, Sequence[Finding]]) -> None:
    """Give the nodes that have an earlier result. A new waiver was written for what that result shows."""
    in_use = {_key(it) for node in earlier for it in node.accepted}
    for node, findings in earlier.items():
        for waiver in (it for it in node.waivers if _key(it) not in in_use):
            _note(node, [(waiver, finding) for finding in findings if waivers.covers(waiver, finding)])
    bind(earlier)


def note_waived(node: Node, findings: Iterable[Finding]) -> None:
    """Remember the waived findings of parts that had none. The first reading stays, so that nothing creeps."""
    _note(node, [(finding.waiver, finding) for finding in findings if finding.waiver])


def _note(node: Node, covered: list[tuple[Waiver, Finding]]) -> None:
    settled = {(_key(it), it.component) for it in node.accepted}
    fresh = (waivers.accepted(waiver, finding) for waiver, finding in covered if not finding.is_pending)
    node.accepted += dict.fromkeys(it for it in fresh if (_key(it), it.component) not in settled)


def bind(nodes: Iterable[Node]) -> None:
    """From now on, hold the nodes' waivers to what they have accepted."""
    holders = [node for node in nodes if node.waivers]
    anywhere: dict[_Key, dict[Accepted, None]] = {}
    for it in (it for node in holders for it in node.accepted):
        anywhere.setdefault(_key(it), {})[replace(it, component=None)] = None
    shared = {key: tuple(values) for key, values in anywhere.items()}
    for node in holders:
        node.waivers = [
            replace(
                waiver,
                accepted_here=tuple(it for it in node.accepted if _key(it) == _key(waiver)),
                accepted_anywhere=shared.get(_key(waiver), ()),
            )
            for waiver in node.waivers
        ]


def _key(it: Waiver | Accepted) -> _Key:
    """A waiver that is renewed, or given more nodes, stays the same one."""
    return it.check, it.reason
