"""Checks a stored report against meta/report.schema.json, with the few keywords that it uses."""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from .._base import clock

VERSION = 1
PATH = Path(__file__).parents[3] / "meta" / "report.schema.json"

_TYPES: dict[type, tuple[str, ...]] = {
    dict: ("object",),
    list: ("array",),
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    type(None): ("null",),
}


class SchemaError(ValueError):
    pass


def validate(document: Any) -> None:
    """Raises SchemaError, which names the first place that is wrong.

    Tools that pass a report on rewrite its times. Each is put back as it was written, so that they compare as text.
    """
    schema = json.loads(PATH.read_text(encoding="utf-8"))
    _validate(document, schema, schema["$defs"], "")


def _validate(value: Any, schema: dict[str, Any], definitions: dict[str, Any], where: str) -> Any:
    if "$ref" in schema:
        value = _validate(value, definitions[schema["$ref"].rpartition("/")[2]], definitions, where)
    _check_value(value, schema, where or "the report")
    if isinstance(value, dict):
        for key, part in value.items():
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            if inner:
                value[key] = _validate(part, inner, definitions, f"{where}.{key}" if where else key)
    elif isinstance(value, list) and "items" in schema:
        for position, item in enumerate(value):
            _validate(item, schema["items"], definitions, f"{where}[{position}]")
    elif isinstance(value, str) and schema is definitions["time"]:
        try:
            return _as_written(value)
        except ValueError as cause:
            like = json.dumps(schema["examples"][0])
            raise SchemaError(f"{where} is {json.dumps(value)[:40]}, which {cause}; it must be like {like}") from None
    return value


@lru_cache(maxsize=256)
def _as_written(time: str) -> str:
    return clock.written(clock.parsed(time))


def _check_value(value: Any, schema: dict[str, Any], where: str) -> None:
    types = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type")
    if types and not any(name in types for name in _TYPES[type(value)]):
        raise SchemaError(f"{where} is {json.dumps(value)[:40]}, and must be of type {' or '.join(types)}")
    if "enum" in schema and value not in schema["enum"]:
        raise SchemaError(f"{where} is {json.dumps(value)[:40]}, and must be one of {json.dumps(schema['enum'])}")
    if isinstance(value, list) and not schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", len(value)):
        raise SchemaError(f"{where} has the wrong number of items")
    if isinstance(value, dict):
        dependent = (
            key for given, keys in schema.get("dependentRequired", {}).items() if given in value for key in keys
        )
        missing = [key for key in (*schema.get("required", ()), *dependent) if key not in value]
        if missing:
            raise SchemaError(f"{where} has no {missing[0]}")
