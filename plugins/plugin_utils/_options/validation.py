"""From the `readiness_` variables that a node was given to the typed `Options` that the code uses."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from .._base.deserialize import load
from .._base.errors import UserError
from .._base.node_ranges import compress
from .coercion import coerce_options
from .refinements import REFINEMENTS
from .spec import PREFIX, declared_options
from .suggestions import nearest
from .typed import Options


def validate(given: Mapping[str, Any], waivable: Mapping[str, bool]) -> Options:
    """`waivable` has the id of every check. Raises UserError."""
    values = {name.removeprefix(PREFIX): it for name, it in coerce_options(given, declared_options()).items()}
    for name, refine in REFINEMENTS.items():
        if values[name] is not None:
            values[name] = refine(values[name], PREFIX + name)
    options = load(Options, values)
    for position, waiver in enumerate(options.waivers):
        name, check = f"{PREFIX}waivers[{position}]", waiver.check
        if check not in waivable and not check.startswith("custom."):
            raise UserError(f"{name} names no check: {check}. Did you mean {nearest(check, waivable)}?")
        if not waivable.get(check, True):
            raise UserError(f"{name}: {check} cannot be waived.")
    return options


def as_variables(options: Options) -> dict[str, Any]:
    return {PREFIX + name: value for name, value in asdict(options).items()}


def validate_all(given_by_node: Mapping[str, Mapping[str, Any]], waivable: Mapping[str, bool]) -> dict[str, Options]:
    """Each node's options. Nodes that were given the same share one object, and are told of a mistake once."""
    groups: dict[str, list[str]] = {}
    for node, given in given_by_node.items():
        groups.setdefault(json.dumps(given), []).append(node)
    options: dict[str, Options] = {}
    mistakes: dict[str, list[str]] = {}
    for nodes in groups.values():
        try:
            options.update(dict.fromkeys(nodes, validate(given_by_node[nodes[0]], waivable)))
        except UserError as error:
            for line in str(error).splitlines():
                mistakes.setdefault(line, []).extend(nodes)
    if mistakes:
        lines = (f"{line} (for {compress(nodes)})" for line, nodes in mistakes.items())
        raise UserError("No node was touched, because of these variables:", *lines)
    return {node: options[node] for node in given_by_node}
