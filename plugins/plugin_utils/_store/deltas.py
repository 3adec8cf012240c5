"""Plain data from dataclasses, and facts stored as their difference from another node's.

The nodes of a pool differ in a few serial numbers and temperatures, so this makes a large report a tenth of the size.
"""

from __future__ import annotations

import dataclasses
from typing import Any

# Marks a mapping that replaces a value, where any other mapping lists the members that differ.
_WHOLE = "="


def plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=str)
    members = _members(value)
    return str(value) if members is None else {str(key): plain(member) for key, member in members.items()}


def difference(model: Any, value: Any) -> Any:
    """What `restore` needs to make `plain(value)` from `plain(model)`. List items are named by their position."""
    old, new = _members(model), _members(value)
    if old is None or new is None or type(model) is not type(value) or old.keys() != new.keys() or _WHOLE in new:
        whole = plain(value)
        return {_WHOLE: whole} if isinstance(whole, dict) else whole
    return {str(key): difference(old[key], member) for key, member in new.items() if member != old[key]}


def restore(model: Any, delta: Any) -> Any:
    """Apply a `difference` to `model`. The result shares every unchanged member with it."""
    if not isinstance(delta, dict):
        return delta
    if _WHOLE in delta:
        return delta[_WHOLE]
    restored = model.copy()
    for key, member in delta.items():
        at = int(key) if isinstance(model, list) else key
        restored[at] = restore(model[at], member)
    return restored


def _members(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None
