"""Values as people type them, turned into the types that an argument spec declares."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import yaml

from .._base.errors import UserError
from . import durations
from .suggestions import meant, nearest

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
# Commas inside brackets belong to a node range.
_LIST_SEPARATOR = re.compile(r"[,;\n\uff0c](?![^\[\]]*\])")
_QUARTER_HOUR_S = 900


def coerce_options(given: Mapping[str, Any], options: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """Every declared option, with its default where none was given. Raises UserError with one line per mistake."""
    mistakes = []
    typed = {str(name).strip().lower() if where else name: str(name) for name in given}
    given = {str(name).strip().lower() if where else name: value for name, value in given.items()}
    for name in sorted(given.keys() - options.keys()):
        mistakes.append(f"{where}{name} is not known. {_hint(typed[name], options, where)}")
    values = {}
    for name, option in options.items():
        try:
            values[name] = _coerce(given.get(name), option, where + name)
        except UserError as error:
            mistakes.append(error.message)
    if mistakes:
        raise UserError(*mistakes)
    return values


def _hint(name: str, options: Mapping[str, Any], where: str) -> str:
    """A key of a mapping is often given as a variable of its own."""
    keys = [
        f"{outer}.{key}" for outer, it in options.items() if it.get("type") == "dict" for key in it.get("options", ())
    ]
    if guess := meant(name, options) or meant(name, keys):
        return f"Did you mean {where}{guess}?"
    return f"The keys are {', '.join(options)}." if where else "docs/reference/variables.md lists the variables."


def _coerce(value: Any, option: Mapping[str, Any], name: str) -> Any:
    kind = option.get("type", "str")
    if isinstance(value, str):
        value = value.strip()
    # A survey passes an empty answer as an empty string.
    if value is None or value == "":
        if option.get("required"):
            raise UserError(f"{name} is required.")
        value = option.get("default", {} if kind == "dict" and "options" in option else None)
        if value is None:
            return None
    if kind == "list":
        element = {**option, "type": option.get("elements", "raw"), "required": True}
        return [_coerce(item, element, f"{name}[{at}]") for at, item in enumerate(_to_list(value, option, name))]
    if kind == "dict":
        mapping = _to_dict(value, name)
        return coerce_options(mapping, option["options"], f"{name}.") if "options" in option else mapping
    if unit_s := durations.unit_of(name):
        return _to_duration(value, name, unit_s, is_whole=not isinstance(option.get("default"), float))
    return (
        _chosen(_SCALARS[kind](value, name), option["choices"], name)
        if "choices" in option
        else _SCALARS[kind](value, name)
    )


def _chosen(value: Any, choices: list[Any], name: str) -> Any:
    spelled = {str(choice).lower().replace("-", "_"): choice for choice in choices}
    key = re.sub(r"[\s-]+", "_", str(value).lower())
    if key not in spelled:
        valid = ", ".join(map(str, choices))
        raise UserError(
            f"{name} is {value!r}; it must be one of {valid}. Did you mean {spelled[nearest(key, spelled)]}?"
        )
    return spelled[key]


def _structure(text: str, name: str) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        raise UserError(f"{name} is {text!r}, which is neither JSON nor YAML.") from None


def _to_list(value: Any, option: Mapping[str, Any], name: str) -> list[Any]:
    if isinstance(value, str) and (option.get("elements") == "dict" or value.startswith(("[", "- "))):
        value = _structure(value, name)
    if isinstance(value, str):
        items = [item.strip() for item in _LIST_SEPARATOR.split(value)]
        # Names and subnets hold no spaces, so there a space separates too. In a path it does not.
        if option.get("elements") != "path":
            items = [word for item in items for word in re.split(r"\s+(?![^\[\]]*\])", item)]
        return [item for item in items if item]
    return [item for item in value if item not in (None, "")] if isinstance(value, list) else [value]


def _to_dict(value: Any, name: str) -> dict[str, Any]:
    if isinstance(value, str) and re.match(r"\w+=", value):
        value = dict(re.findall(r"(\w+)=(.*?)(?=[,;\s]+\w+=|\s*$)", value, re.DOTALL))
    elif isinstance(value, str):
        value = _structure(value, name)
    if not isinstance(value, dict):
        raise UserError(f"{name} is {_shown(value)}; it must be a mapping of names to values.")
    return value


def _to_str(value: Any, name: str) -> str:
    if isinstance(value, float):
        raise UserError(f"{name} was read as the number {value}, which may have lost digits. Put it in quotes.")
    if isinstance(value, (bool, list, dict)):
        raise UserError(f"{name} is {_shown(value)}; it must be text.")
    return str(value)


def _to_float(value: Any, name: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or number < 0:
        raise UserError(f"{name} is {_shown(value)}; it must be a plain number, zero or more, such as 8 or 0.5.")
    return number


def _to_int(value: Any, name: str) -> int:
    number = _to_float(value, name)
    if not number.is_integer():
        raise UserError(f"{name} is {_shown(value)}; it must be a whole number.")
    return int(number)


def _to_duration(value: Any, name: str, unit_s: int, is_whole: bool) -> float:
    unit = "seconds" if unit_s == 1 else "hours"
    # YAML reads an unquoted 24:00:00 as its 86400 seconds, which as hours would make a pass last ten years.
    if unit_s > 1 and isinstance(value, int) and value >= unit_s and value % _QUARTER_HOUR_S == 0:
        advice = f"Write {value / unit_s:g}h, or {value}h if so many hours are meant."
        raise UserError(f"{name} is {value}, which is what YAML makes of a clock time without quotes. {advice}")
    try:
        amount = _to_float(value, name)
    except UserError:
        try:
            amount = durations.seconds_in(str(value)) / unit_s
        except ValueError as cause:
            advice = f"Write a plain number of {unit}, or give units, as in 90s, 4h or 1h30m."
            raise UserError(f"{name} is {_shown(value)}, which {cause}. {advice}") from None
    if is_whole and not amount.is_integer():
        raise UserError(f"{name} is {_shown(value)}; it must be a whole number of {unit}.")
    return int(amount) if is_whole else amount


def _shown(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def _to_bool(value: Any, name: str) -> bool:
    if str(value).lower() not in _TRUTH:
        raise UserError(f"{name} is {_shown(value)}; it must be true or false.")
    return _TRUTH[str(value).lower()]


_SCALARS: dict[str, Callable[[Any, str], Any]] = {
    "str": _to_str,
    "path": _to_str,
    "int": _to_int,
    "float": _to_float,
    "bool": _to_bool,
    "raw": lambda value, _name: value,
}
