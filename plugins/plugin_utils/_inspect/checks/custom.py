"""The site's own checks: JMESPath over a node's facts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from ..._model.finding import Check, Finding, Remedy, Status
from ..._model.rules import node_check
from ..._model.run import Node
from ..._options.typed import CustomCheckEntry


@node_check(
    "custom.NAME",
    title="One of the site's own checks holds",
    reads="node_facts",
    rule="Fails or warns if the query of an entry in `readiness_custom_checks` does not give the expected result. "
    "Unknown if it gives null or an error.",
)
def custom(check: Check, node: Node) -> Iterator[Finding]:
    entries = node.options.custom_checks
    facts = asdict(node.facts) if entries else {}
    for entry in entries:
        yield replace(_evaluate(check, entry, facts), check=f"custom.{entry.name}", source=entry.query)


def _evaluate(check: Check, entry: CustomCheckEntry, facts: dict[str, Any]) -> Finding:
    unreadable = Remedy("configure", "correct the query; report.json has the node's facts to try it on.")
    try:
        result = jmespath.search(entry.query, facts)
    except (JMESPathError, TypeError) as error:
        return check.unknown(" ".join(str(error).split())[:200], unreadable)
    if result is None:
        return check.unknown("the query gives null", unreadable)
    remedy = Remedy("configure", entry.remedy or "see the site's rule.")
    status: Status = "pass" if _is_same(result, entry.expected) else entry.severity
    return check.finding(status, result, entry.expected, remedy)


def _is_same(result: Any, expected: Any) -> bool:
    """An INI inventory or a survey gives "8" for 8 and "True" for true."""
    if isinstance(expected, str) and not isinstance(result, str):
        try:
            expected = json.loads(expected.lower() if isinstance(result, bool) else expected)
        except ValueError:
            return False
    elif isinstance(result, str) and type(expected) is int:
        expected = str(expected)
    return bool(result == expected) and isinstance(result, bool) == isinstance(expected, bool)
