"""What the controller needs from each accelerator vendor: `VENDOR` in `_vendors/<name>/vendor.py`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...module_utils._facts import NodeFacts
from .._discovery.networks import Rail
from .._loading import import_relative


@dataclass(frozen=True)
class Vendor:
    tool: str  # the command that lists the devices
    # Values that must agree within a pool, by a name for people. None means not known.
    compared_values: Callable[[NodeFacts], dict[str, Any]]
    # For accelerators with network ports of their own, in place of discovery among the HCAs.
    own_rails: Callable[[NodeFacts], list[Rail]] | None = None


def vendor_of(facts: NodeFacts) -> Vendor:
    vendor: Vendor = import_relative(f"_vendors.{facts.gpu.vendor}.vendor").VENDOR
    return vendor
