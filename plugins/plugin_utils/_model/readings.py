"""Whether what a finding shows is the same as an earlier reading, or no worse.

It works on the text, since that is all that a stored report or a waiver holds. An amount has a unit, or says how much
something grew. Any other number, such as an Xid or a version, is a name.
"""

from __future__ import annotations

import re
from typing import Any

# Partners, shares and the rest of the pool differ between runs that find the same thing.
_ASIDES = re.compile(
    r"^.*, (this one has|these \d+ have) | \(the pool has .*|, \d+% of .*|(, with|, over|, in a group|; the node's) .*"
)
_NUMBER = r"\d+(?:\.\d+)?(?:e-\d+)?"
_AMOUNT = re.compile(
    rf"(?<![\w.:/-])({_NUMBER})(?=(%| [A-Za-z][\w/]*))|(?:^|(?<=grew by )|(?<= rate ))({_NUMBER})(?=[,)]|$)"
)
_MEASURED_UNITS = ("Gb/s", "GB/s", "TFLOPS", "C", "MHz", "s")
_NOISE = 0.05


def gist(observed: Any) -> str:
    return _ASIDES.sub("", " ".join(str(observed).split()))


def kind_of(observed: Any) -> str:
    """The same for readings that differ only in their amounts."""
    return _AMOUNT.sub("#", gist(observed)).lower()


def amounts(text: Any) -> list[tuple[float, str]]:
    return [(float(first or other), unit.strip()) for first, unit, other in _AMOUNT.findall(str(text))]


def is_no_worse(observed: Any, known: Any, expected: Any) -> bool:
    """Worse is further from what is expected."""
    if kind_of(observed) != kind_of(known):
        return False
    for (now, unit), (then, _unit) in zip(amounts(gist(observed)), amounts(gist(known)), strict=True):
        noise = _NOISE * then if unit in _MEASURED_UNITS else 0.0
        if (then - now if now < _target(expected, unit) else now - then) > noise:
            return False
    return True


def _target(expected: Any, unit: str) -> float:
    alike = [amount for amount, its_unit in amounts(expected) if its_unit == unit]
    return float(next(iter(alike or re.findall(_NUMBER, str(expected))), 0))
