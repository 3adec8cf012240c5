"""Finds many literals in a block of bytes at a speed that hardly depends on how many there are.

`bytes.find` reads about 1.5 GB/s, so a hundred literals searched one by one would give 15 MB/s. But wherever a literal
of 15 bytes or more lies, it covers one aligned 8-byte word, which is one of eight that can be known in advance. One set
intersection over the block's words therefore tells which few literals are worth searching for.
"""

from __future__ import annotations

from array import array
from typing import Iterable

_WORD = 8


class LiteralFinder:
    def __init__(self, literals: Iterable[bytes]) -> None:
        self._short: set[bytes] = set()
        self._by_word: dict[int, set[bytes]] = {}
        for literal in literals:
            if len(literal) < 2 * _WORD - 1:
                self._short.add(literal)
                continue
            for offset in range(_WORD):
                self._by_word.setdefault(_words(literal[offset:])[0], set()).add(literal)
        self._known_words = frozenset(self._by_word)

    def positions(self, block: bytes) -> list[int]:
        """Where any literal starts in `block`, in order."""
        likely = (self._by_word[word] for word in self._known_words.intersection(_words(block)))
        found = []
        for literal in self._short.union(*likely):
            at = block.find(literal)
            while at >= 0:
                found.append(at)
                at = block.find(literal, at + len(literal))
        return sorted(found)


def _words(data: bytes) -> array[int]:
    return array("q", data[: len(data) - len(data) % _WORD])
