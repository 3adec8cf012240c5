"""What every parser needs: clean text, numbers out of fields, and one error."""

from __future__ import annotations

import re

from .process import MAX_OUTPUT_BYTES

_ANSI = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NUMBER = re.compile(r"\s*(-?\d{1,20}(?:\.\d+)?)")


class ParseError(ValueError):
    """The text is not, or not all of, the tool's output."""


def clean(text: str) -> str:
    """Drop colour codes, byte order marks and carriage returns."""
    if len(text) > MAX_OUTPUT_BYTES:
        raise ParseError(f"the output is larger than {MAX_OUTPUT_BYTES >> 20} MiB")
    return _ANSI.sub("", text).replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def to_float(field: str | None) -> float | None:
    """The number that a field starts with, as in `700.00 W`; None for `N/A` and the like."""
    match = _NUMBER.match(field or "")
    return float(match.group(1)) if match else None


def to_int(field: str | None) -> int | None:
    match = _NUMBER.match(field or "")
    return int(match.group(1).partition(".")[0]) if match else None


def natural_key(name: str) -> list[tuple[int, str]]:
    """A key that sorts `mlx5_2` before `mlx5_10`."""
    return [(int(digits or -1), letters) for digits, letters in re.findall(r"(\d{1,18})|(\D+)", name)]


def version_key(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,18}", version))


def find(pattern: str | re.Pattern[str], text: str | None, flags: int = 0) -> str | None:
    """The first group of the first match, or None."""
    match = re.search(pattern, text or "", flags)
    return match.group(1) if match else None


def version_in(pattern: str, text: str, tool: str) -> str:
    """The first group of the pattern, in which `^` and `$` match at each line. Raises ParseError without it."""
    version = find(pattern, text, re.MULTILINE)
    if version is None:
        raise ParseError(f"{tool} printed no version")
    return version


def excerpt(text: str, length: int = 80) -> str:
    """The start of some output on one line, for an error message."""
    return " ".join(text[:200].split())[:length]
