"""Secrets whose values we were given, found again wherever a tool repeats them and however it spells them."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Any, Iterable, Iterator, Mapping, Pattern
from urllib.parse import unquote, urlsplit

from .secret_names import is_secret_name
from .secrets import MASK, Span, marked_spans, without

# A shorter value counts only as a whole word. One such as `1` or `true` is ordinary text anywhere but beside its name.
_LONG = 8
_ORDINARY = re.compile(r".{0,3}|[A-Za-z]{4,5}|[\d.]{4,5}|\W*", re.DOTALL)
# This much of a value's start or end gives it away in text that was cut.
_REVEALING = 12
_QUOTING = r"""(?:[\\'"]|%2[27]|%5[Cc]|&#?\w{2,5};)"""


def secrets_in(settings: Mapping[str, Any]) -> Iterator[str]:
    """The secret values among options or variables: texts, lists of words, and mappings such as an environment."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from secrets_in(value)
        elif value is None or isinstance(value, bool):
            continue
        elif is_secret_name(str(name)):
            yield str(value)
        elif isinstance(value, str):
            yield from _within(value)
        elif isinstance(value, list):
            yield from _within(" ".join(word for word in value if isinstance(word, str)))


@functools.lru_cache(maxsize=4096)
def _within(text: str) -> tuple[str, ...]:
    found = [text[start:end] for start, end in marked_spans(text)]
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        if url.netloc:
            # A signed link may call its signature anything, and a token may stand in the place of the user.
            values = [pair.partition("=")[2] for pair in url.query.split("&")]
            found += [value for value in values if len(value) >= 2 * _LONG] + [url.password or url.username or ""]
    return (*found, *map(unquote, found))


class KnownSecrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._by_anchor: dict[str, list[str]] = {}
        for value in {value.strip() for value in values}:
            if not _ORDINARY.fullmatch(value) and MASK not in value:
                for anchor in _anchors(value):
                    self._by_anchor.setdefault(anchor, []).append(value)
        self._any_anchor = re.compile(_tree(sorted(self._by_anchor))) if self._by_anchor else None

    def mask(self, text: str) -> str:
        """Replace these secrets in a text, and those that the text itself marks as such."""
        spans = [*self._spans(text), *marked_spans(text)]
        return without(text, spans) if spans else text

    def _spans(self, text: str) -> Iterator[Span]:
        if self._any_anchor and self._any_anchor.search(text):
            for value in {value for anchor, values in self._by_anchor.items() if anchor in text for value in values}:
                yield from (match.span() for match in _spellings(value).finditer(text))
                yield from _cut_short(value, text)


def _anchors(value: str) -> set[str]:
    """Pieces of which any spelling of the value has one, since no escaping changes a letter or a digit."""
    longest = max(re.findall(r"[A-Za-z0-9]+", value), key=len, default="")
    return {longest[:_REVEALING], *((value[:_REVEALING], value[-_REVEALING:]) if _may_be_cut(value) else ())}


def _tree(words: list[str]) -> str:
    """An expression for any of the sorted words, which stays fast when each of 4,096 nodes has its own."""
    if not words[0]:
        return ""
    rests: dict[str, list[str]] = {}
    for word in words:
        rests.setdefault(word[0], []).append(word[1:])
    branches = [re.escape(first) + _tree(rest) for first, rest in rests.items()]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


@functools.lru_cache(maxsize=None)
def _spellings(value: str) -> Pattern[str]:
    """A pattern for the value as a shell, JSON, Python, a URL or HTML writes it, also one inside another."""
    expression = "".join(map(_spellings_of_piece, re.findall(r"""[A-Za-z0-9]+|[\\'"]+|\s+|.""", value)))
    return re.compile(expression if len(value) >= _LONG else rf"(?<![A-Za-z0-9]){expression}(?![A-Za-z0-9])")


def _spellings_of_piece(piece: str) -> str:
    if piece.isascii() and piece.isalnum():
        return piece
    if piece[0] in "\\'\"":
        return f"{_QUOTING}{{1,{32 * len(piece)}}}"
    literal = r"[\s+]+" if piece.isspace() else re.escape(piece)
    encoded = r"%(?:25)?[0-9A-Fa-f]{2}|&#?\w{2,7};|\\{1,4}(?:U[0-9A-Fa-f]{8}|u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2})"
    return rf"(?:(?:{encoded}){{1,{len(piece.encode(errors='replace'))}}}|\\{{0,4}}{literal})"


def _may_be_cut(value: str) -> bool:
    """Whether to look for the value's start and end too. Those of a path or a URL are shared with harmless ones."""
    return len(value) > _REVEALING and not value.startswith("/") and "://" not in value


def _cut_short(value: str, text: str) -> Iterator[Span]:
    if _may_be_cut(value):
        for head in re.finditer(re.escape(value[:_REVEALING]), text):
            at = head.start()
            yield at, at + _shared(value, text[at : at + len(value)])
        for tail in re.finditer(re.escape(value[-_REVEALING:]), text):
            at = tail.end()
            yield at - _shared(value[::-1], text[max(0, at - len(value)) : at][::-1]), at


def _shared(value: str, text: str) -> int:
    """How many characters both start with."""
    return next((at for at, (one, other) in enumerate(zip(value, text)) if one != other), len(text))
