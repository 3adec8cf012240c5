"""Bulky attributes that stay packed, in a stored object, until they are read.

Every stage loads and saves the whole run. Most stages of a wave read only that wave's nodes, and unpacking the facts
of all the others each time would make the run's cost grow with the square of its size.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)
_PACKED = "_packed"


def packs(*names: str) -> Callable[[Class], Class]:
    """For a class. Each of these attributes is stored by itself, so nothing else may rely on sharing its objects."""

    def stored_state(instance: object) -> dict[str, Any]:
        state = dict(vars(instance))
        fresh = {name: pickle.dumps(state.pop(name), pickle.HIGHEST_PROTOCOL) for name in names if name in state}
        return {**state, _PACKED: {**state.get(_PACKED, {}), **fresh}}

    def decorate(cls: Class) -> Class:
        for name, member in {"__getstate__": stored_state, **{name: _Unpacker(name) for name in names}}.items():
            setattr(cls, name, member)
        return cls

    return decorate


class _Unpacker:
    """Python asks it only while the instance has no value of its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        if instance is None:
            return self
        value = vars(instance)[self._name] = pickle.loads(vars(instance)[_PACKED].pop(self._name))
        return value


def pack_now(instance: Any) -> None:
    """Before many objects are stored at once, so that their attributes are not in memory in both forms."""
    instance.__dict__ = instance.__getstate__()


def is_unpacked(instance: object, name: str) -> bool:
    """Whether the attribute was read or set since the object was loaded. Otherwise it cannot have changed."""
    return name in vars(instance)
