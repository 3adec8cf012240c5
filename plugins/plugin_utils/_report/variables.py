"""The variables that a report keeps, so that a merge can judge its nodes again without their inventory."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._logs.secrets import mask
from .._model import Node
from .._variables.validation import validate

KEPT = (
    "readiness_expect",
    "readiness_firewall",
    "readiness_firewall_extra_peers",
    "readiness_nccl_env",
    "readiness_pass_marks",
    "readiness_pool",
    "readiness_rails",
    "readiness_thresholds",
    "readiness_waivers",
)


def add_to(records: Mapping[str, dict[str, Any]], nodes: Iterable[Node]) -> list[dict[str, Any]]:
    """Give each node's record the position of its variables in the list that is returned."""
    defaults = validate({})
    sets: dict[str, int] = {}
    for node in nodes:
        records[node.name]["variables"] = sets.setdefault(json.dumps(_kept(node.variables, defaults)), len(sets))
    return [json.loads(text) for text in sets]


def _kept(variables: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    env = {name: value for name, value in variables["readiness_nccl_env"].items() if not _is_secret(f"{name}={value}")}
    shown = {**variables, "readiness_nccl_env": env}
    return {name: shown[name] for name in KEPT if shown[name] != defaults[name]}


def _is_secret(assignment: str) -> bool:
    return mask(assignment) != assignment
