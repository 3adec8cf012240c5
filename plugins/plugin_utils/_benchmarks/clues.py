"""Links a benchmark's failure to what inspection had only warned about."""

from __future__ import annotations

from .._model import Node

_SUSPECTS = {"iommu": "a translating IOMMU", "acs": "ACS redirection", "mtu": "a mismatched MTU"}


def related(node: Node) -> str:
    """A sentence to append to a remedy, or nothing."""
    clues = {
        f"{text} ({finding.check})"
        for finding in node.findings
        for word, text in _SUSPECTS.items()
        if finding.status in ("warn", "fail") and word in finding.check.replace(".", "_").split("_")
    }
    return f" Start with what inspection found: {' and '.join(sorted(clues))}." if clues else ""
