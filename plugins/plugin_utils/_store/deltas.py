"""Plain data from dataclasses, and facts stored as their difference from another node's.

The nodes of a pool differ in a few serial numbers and temperatures, so this makes a large report a tenth of the size.
"""

from __future__ import annotations

import dataclasses
from typing import Any

# Marks a mapping that replaces a value, where any other mapping lists the parts that differ.
_WHOLE = "="


def plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=str)
    parts = _parts(value)
    return str(value) if parts is None else {str(key): plain(part) for key, part in parts.items()}


def difference(model: Any, value: Any) -> Any:
    """What `restore` needs to make `plain(value)` from `plain(model)`. List items are named by their position."""
    old, new = _parts(model), _parts(value)
    if old is None or new is None or type(model) is not type(value) or old.keys() != new.keys() or _WHOLE in new:
        whole = plain(value)
        return {_WHOLE: whole} if isinstance(whole, dict) else whole
    return {str(key): difference(old[key], part) for key, part in new.items() if part != old[key]}


def restore(model: Any, delta: Any) -> Any:
    """The result shares every unchanged part with `model`."""
    if not isinstance(delta, dict):
        return delta
    if _WHOLE in delta:
        return delta[_WHOLE]
    restored = model.copy()
    for key, part in delta.items():
        at = int(key) if isinstance(model, list) else key
        restored[at] = restore(model[at], part)
    return restored


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None
