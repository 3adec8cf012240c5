"""The node's record of original values: whether it is intact, and what shows and was lost if it is gone."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._base.paths import RECORD, UNIT, UNIT_LINK
from ...module_utils._facts import NodeFacts
from ...module_utils._settings.boot import step_path
from ...module_utils._settings.firewall.layer import SETTING as FIREWALL
from ...module_utils._settings.gpu_clocks import GpuClocks
from ...module_utils._settings.memlock import Memlock
from .._model.finding import Check, Finding, Remedy
from .._model.rules import node_check
from .._model.run import Node, Run

_WITHOUT_BOOT_SCRIPT = {Memlock.name, FIREWALL}


def has_traces(facts: NodeFacts) -> bool:
    settings, recorded = facts.settings, facts.settings.stale_files
    has_locks = bool(settings.clock_locks) and GpuClocks.name not in recorded
    has_rules = FIREWALL not in recorded and any(layer.peers for layer in facts.firewall.filters)
    # A record that is there but damaged hides what is recorded.
    return bool(settings.unrecorded_files) or (not settings.record_problem and (has_locks or has_rules))


def losses(run: Run, facts: NodeFacts) -> Iterator[str]:
    """The values that a restore cannot bring back on a node with traces. The firewall's module tells of its own."""
    files, recorded = facts.settings.unrecorded_files, facts.settings.stale_files.keys()
    others = [setting for setting in run.catalogue.settings if setting.name not in {*_WITHOUT_BOOT_SCRIPT, *recorded}]
    scripted = [setting.name for setting in others if step_path(setting.boot_order, setting.name) in files]
    if scripted:
        yield f"the original values of {', '.join(scripted)} are lost; ours stay until the next reboot"
    elif others and ({UNIT, UNIT_LINK} & {*files} or recorded - _WITHOUT_BOOT_SCRIPT):
        names = ", ".join(setting.name for setting in others)
        yield f"the original values of whichever of {names} had been changed are lost; ours stay until the next reboot"


@node_check(
    "settings.record",
    title="The record of original values is sound",
    reads=RECORD,
    rule="Fails if it is damaged or of another version; the node is then not changed.",
)
def _record(check: Check, node: Node) -> Iterator[Finding]:
    facts = node.facts.settings
    if facts.record_problem and not node.facts.is_privileged:
        yield check.unknown(facts.record_problem)
    elif facts.record_problem:
        yield check.failed(facts.record_problem, "a readable record", Remedy("configure", "repair it, then run again."))
    elif facts.stale_files:
        yield check.passed(sorted(facts.stale_files))
