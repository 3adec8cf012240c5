"""The controller's half of each vendor that `module_utils/_vendors/listed.py` names."""

from __future__ import annotations

from importlib import import_module

from ...module_utils._vendors import registry
from .._model.run import Node
from .interface import Vendor

VENDORS: dict[str, Vendor] = {name: import_module(f".{name}.vendor", __package__).VENDOR for name in registry.VENDORS}


def vendor_of(node: Node) -> Vendor:
    return VENDORS[str(node.facts.gpu.vendor)]
