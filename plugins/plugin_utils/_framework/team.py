"""The training team's software on a node, which the framework probe and the torch launcher both start."""

from __future__ import annotations

from .._model import Node
from .._vendors.registry import vendor_of

_DEFAULT_PYTHON = "python3"


def names_python(node: Node) -> bool:
    """Whether a variable says where the team's Python is."""
    variables = node.variables
    return variables["readiness_framework_python"] != _DEFAULT_PYTHON or bool(variables["readiness_framework_image"])


def setup_script_of(node: Node) -> str | None:
    """The user's, or else the vendor's. An image has a toolkit of its own."""
    vendors = None if node.variables["readiness_framework_image"] else vendor_of(node.facts).setup_script(node.facts)
    return node.variables["readiness_framework_setup_script"] or vendors
