"""The training team's software on a node, which the framework probe and the torch launcher both start."""

from __future__ import annotations

from ..._model.run import Node
from ..._vendors.registry import vendor_of


def setup_script_of(node: Node) -> str | None:
    """The user's, or else the vendor's. An image has a toolkit of its own."""
    vendors = None if node.options.framework_image else vendor_of(node).setup_script(node.facts)
    return node.options.framework_setup_script or vendors
