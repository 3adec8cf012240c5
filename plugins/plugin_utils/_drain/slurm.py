"""Slurm's side of a drain. scontrol runs on one of the nodes, since the controller need not belong to the cluster."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from ...module_utils._settings.slurm_nodes import SlurmNode, SlurmUpdate
from .._report import drain_reason
from .latest import NodeVerdict
from .planning import DrainStep, Seat

_OUT_OF_SERVICE = {"DRAIN", "DOWN", "FAIL"}
# Resuming would call a reboot off.
_REBOOTING = {"REBOOT_REQUESTED", "REBOOT_ISSUED"}
_SWITCHED_OFF = {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}
# What slurmctld's set_node_reason adds while a node is off for its repair. Anything else is another fault.
_OWN_ADDITIONS = re.compile(r"( : (Not responding|Node unexpectedly rebooted|reboot (issued|complete)))+$")


def match(verdicts: Iterable[NodeVerdict], listed: list[SlurmNode]) -> dict[str, SlurmNode]:
    """By the name that Slurm gave on the node itself. One that could never be asked goes by its other names."""
    by_name = {node.name: node for node in listed}
    by_any_name: dict[str | None, set[str]] = {}
    for node in listed:
        for name in filter(None, (node.name, node.hostname, node.address)):
            by_any_name.setdefault(name, set()).add(node.name)
    told, guessed = {}, {}
    for verdict in verdicts:
        known = verdict.known_as
        if known and known["slurm_name"]:
            told[verdict.name] = known["slurm_name"]
            continue
        names = [known["hostname"]] if known else [verdict.address, verdict.name]
        spellings = (it for name in filter(None, names) for it in (name, name.partition(".")[0]) if not it.isdigit())
        found = next((by_any_name[it] for it in spellings if it in by_any_name), set())
        if len(found) == 1:
            guessed[verdict.name] = min(found)
    taken = set(told.values())
    chosen = {**told, **{node: name for node, name in guessed.items() if name not in taken}}
    claims = Counter(chosen.values())
    return {node: by_name[name] for node, name in chosen.items() if name in by_name and claims[name] == 1}


def seat_of(node: SlurmNode) -> Seat:
    states = set(node.states)
    reason = _OWN_ADDITIONS.sub("", node.reason or "")
    own, has_addition, _addition = reason.partition(" : ")
    mark = drain_reason.read(own) if node.is_drained else None
    is_foreign = states & {*_REBOOTING, "FAIL"} or (states & _OUT_OF_SERVICE and (mark is None or has_addition))
    hold = f"it is {'+'.join(node.states)}" + (f" with the reason: {node.reason}" if node.reason else "")
    return Seat("slurm", node.name, mark, hold if is_foreign else None, bool(states & _SWITCHED_OFF))


def updates(steps: Iterable[DrainStep], nodes: Mapping[str, SlurmNode]) -> list[dict[str, object]]:
    return [
        asdict(SlurmUpdate(step.seat.name, None if step.move == "return" else step.reason, nodes[step.node].reason))
        for step in steps
    ]
