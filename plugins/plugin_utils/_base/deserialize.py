"""Plain data from a node, turned back into the dataclasses that the node made it from."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from ...module_utils._vendors.base import GpuFacts
from ...module_utils._vendors.registry import VENDORS

Record = TypeVar("Record")
_Loader = Callable[[Any], Any]


def load(record_type: type[Record], data: Mapping[str, Any]) -> Record:
    """Unknown keys are ignored. Raises TypeError if `data` has another shape."""
    try:
        record: Record = _loader(record_type)(data)
    except (AttributeError, KeyError) as error:
        raise TypeError(f"not a {record_type.__name__}: {error}") from None
    return record


def _unchanged(value: Any) -> Any:
    return value


def _loader(hint: Any) -> _Loader:
    if hint is GpuFacts:
        return lambda data: _record_loader(VENDORS[data["vendor"]].facts_type if data["vendor"] else GpuFacts)(data)
    if dataclasses.is_dataclass(hint):
        return _record_loader(hint)
    inner = next((loader for loader in map(_loader, get_args(hint)) if loader is not _unchanged), None)
    if inner is None:
        return _unchanged
    if get_origin(hint) in (Union, types.UnionType):
        return lambda value: None if value is None else inner(value)
    if get_origin(hint) in (list, Sequence):
        return lambda values: [inner(value) for value in values]
    return lambda values: {key: inner(value) for key, value in values.items()}


def _build_record_loader(record_type: Any) -> _Loader:
    hints = get_type_hints(record_type)
    loaders = {field.name: _loader(hints[field.name]) for field in dataclasses.fields(record_type)}
    return lambda data: record_type(**{name: loaders[name](data[name]) for name in loaders if name in data})


_record_loader: Callable[[Any], _Loader] = cache(_build_record_loader)
