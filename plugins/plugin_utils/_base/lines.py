"""Text for the console. Only we may start a line there: a node or a user could forge a verdict with one."""

from __future__ import annotations

from collections.abc import Iterable


class Lines(str):
    """Text whose line breaks are all our own. Any other string is shown as one line."""


def printable(text: str) -> str:
    """Without the characters that XML refuses or a terminal obeys."""
    return text if text.isprintable() else "".join(it if it.isprintable() else "\ufffd" for it in text)


def join_lines(texts: Iterable[str]) -> Lines:
    return Lines("\n".join(text if isinstance(text, Lines) else printable(text) for text in texts))
