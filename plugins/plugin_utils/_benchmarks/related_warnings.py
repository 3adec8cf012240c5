"""Links a benchmark's failure to what inspection had only warned about."""

from __future__ import annotations

from .._model.run import Node

_SUSPECTS = {
    "pci.iommu": "a translating IOMMU",
    "settings.pci_acs": "ACS redirection",
    "rdma.roce_mtu": "a mismatched MTU",
}


def related(node: Node) -> str:
    """A sentence to append to a remedy, or nothing."""
    checks = {finding.check for finding in node.findings if finding.status in ("warn", "fail")}
    named = sorted(f"{text} ({check})" for check, text in _SUSPECTS.items() if check in checks)
    return f" Start with what inspection found: {' and '.join(named)}." if named else ""
