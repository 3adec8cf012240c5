"""Which known name somebody meant. Words count before letters: `gpu_count` is one letter from `cpu_count`."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable

_SYNONYMS = {
    "accelerator": "gpu npu dcu card device accel nvidia",
    "rail": "nic hca ib infiniband roce rdma adapter fabric link",
    "cpu": "core processor thread vcpu",
    "count": "num number n nr qty quantity",
    "model": "type product sku",
    "firmware": "fw vbios",
    "version": "ver release",
    "memory": "mem ram dram",
    "gib": "gb",
    "gbit": "gbp gbps speed rate bandwidth bw",
    "temperature": "temp",
    "w": "watt",
    "limit": "cap",
    "dir": "directory folder",
    "container": "docker podman",
    "expect": "expected expectation",
    "expire": "expiry expiration until",
    "reason": "why comment justification",
    "node": "hostname server",
}
_MEANINGS = {word: meaning for meaning, words in _SYNONYMS.items() for word in (meaning, *words.split())}
_FILLERS = {"readiness", "per", "of", "size", "total", "s", "sec", "secs", "seconds"}
# Our names leave "accelerator" out beside these.
_OF_ACCELERATORS = {"driver", "power", "temperature", "nvlink", "vbios"}
_WORD = re.compile(r"(?i:[gnc]pu|dcu)s?|[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_MISSPELT = 0.75  # of the letters alike; gpu and cpu have 0.67


def nearest(name: str, valid: Iterable[str]) -> str:
    """The best guess, however poor."""
    names = list(valid)
    return meant(name, names) or max(names, key=lambda other: _likeness(name.lower(), other))


def meant(name: str, valid: Iterable[str]) -> str | None:
    """A name that has all the words of `name`, or is a slip of the finger from it. Any other would mislead."""
    typed, names = _words(name), list(valid)
    known = {word for other in names for word in _words(other)}
    typed = {_respelt(word, known) for word in typed}
    fitting = [other for other in names if typed and typed <= _words(other)]
    if not fitting and not typed <= known:  # words may have run together
        fitting = [other for other in names if _likeness(_letters(name), _letters(other)) >= 0.9]

    def distance(other: str) -> tuple[int, float]:
        return len(_words(other) - typed - {"count"}), -_likeness(name.lower(), other)

    return min(fitting, key=distance, default=None)


def _words(name: str) -> set[str]:
    words = (word.lower() for word in _WORD.findall(re.sub(r"(?i)per_node|^readiness", "", name)))
    singular = {word if word in _MEANINGS else word.removesuffix("s") for word in words if word not in _FILLERS}
    return {_MEANINGS.get(word, word) for word in singular} | (
        {"accelerator"} if singular & _OF_ACCELERATORS else set()
    )


def _respelt(word: str, known: set[str]) -> str:
    if word in known or word in _MEANINGS:
        return word
    close = difflib.get_close_matches(word, sorted(known | _MEANINGS.keys()), 1, _MISSPELT)
    return _MEANINGS.get(close[0], close[0]) if close else word


def _letters(name: str) -> str:
    return re.sub(r"^readiness|[\W_]", "", name.lower())


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()
