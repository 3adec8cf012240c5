"""The node's record of original values, without which nothing is changed."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._settings.paths import RECORD
from .._finding import Check, Finding, Remedy
from .._judging import node_check
from .._model import Node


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
