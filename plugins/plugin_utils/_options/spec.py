"""The declared variables. Each role's argument spec is the one place for their types, defaults and descriptions."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import yaml

PREFIX = "readiness_"
_ROLES = Path(__file__).parents[3] / "roles"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@cache
def options_by_role() -> dict[str, dict[str, Any]]:
    roles: dict[str, dict[str, Any]] = {}
    for path in sorted(_ROLES.glob("*/meta/argument_specs.yml")):
        for entry_point in yaml.load(path.read_text(encoding="utf-8"), _LOADER)["argument_specs"].values():
            roles.setdefault(path.parents[1].name, {}).update(entry_point.get("options") or {})
    return roles


def declared_options() -> dict[str, Any]:
    return {name: option for options in options_by_role().values() for name, option in options.items()}


def is_variable(name: str) -> bool:
    """Whether the user means it for us. `readiness_node` is what we tell the user."""
    return name.lower().startswith(PREFIX) and name != "readiness_node"
