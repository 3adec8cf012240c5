"""Lengths of time as people type them: `4h`, `1 hour 30 min`, `04:00:00`, Slurm's `1-12:00:00` or ISO 8601's `PT4H`."""

from __future__ import annotations

import re

import durationpy

_UNIT_WORDS = {
    "ms": "msec msecs millisecond milliseconds",
    "s": "sec secs second seconds",
    "m": "min mins minute minutes",
    "h": "hr hrs hour hours",
    "d": "day days",
    "w": "wk wks week weeks",
}
_UNITS = {word: unit for unit, words in _UNIT_WORDS.items() for word in (unit, *words.split())}
_AMOUNT = re.compile(r"(\d*\.?\d+)\s*([a-z]+)(?:\s*,?\s*(?:and\s+)?)")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)")
_ISO_8601 = re.compile(r"P((?:[\d.]+[WD])*)(?:T((?:[\d.]+[HMS])+))?", re.IGNORECASE)
_AMBIGUOUS = {
    r"\d+:\d\d": "could be hours and minutes, or minutes and seconds",
    r"[\d.]+\s*M": "could be minutes or months",
    r"(?i).*\d\s*(mo|mos|months?|y|yrs?|years?)\b.*|P[^T]*[YM].*": "has months or years, whose length varies",
    r".*\d,\d.*": "has a comma, which could mark decimals or thousands",
    r"(?i)\d.*[a-z]\s*\d+": "ends with a number that has no unit",
    r"-\s*\d.*": "is negative",
}
# A rate such as `rail_gbits_s` also ends in _s.
_NAME = re.compile(r"(?<!bits)(?<!bytes)_(s|timeout|hours)$")


def unit_of(variable: str) -> int | None:
    """The seconds that a plain 1 stands for in a variable that holds a length of time, and None for any other."""
    suffix = _NAME.search(variable)
    return None if suffix is None else 3600 if suffix[1] == "hours" else 1


def seconds_in(text: str) -> float:
    """Raises ValueError, whose message continues a sentence that starts with the text."""
    for pattern, cause in _AMBIGUOUS.items():
        if re.fullmatch(pattern, text):
            raise ValueError(cause)
    if clock := _CLOCK.fullmatch(text):
        text = "{}d{}h{}m{}s".format(*clock.groups("0"))
    elif iso := _ISO_8601.fullmatch(text):
        text = "".join(iso.groups(""))
    amounts = [(number, _UNITS.get(word)) for number, word in _AMOUNT.findall(text.lower())]
    units = {unit for _number, unit in amounts}
    if not amounts or _AMOUNT.sub("", text.lower()) or None in units or len(units) < len(amounts):
        raise ValueError("is no length of time")
    try:
        return durationpy.from_str("".join(f"{number}{unit}" for number, unit in amounts)).total_seconds()
    except (ValueError, OverflowError):
        raise ValueError("is too long") from None
