"""Text for the console. Only we may start a line there: a node or a user could forge a verdict with one."""

from __future__ import annotations

from collections.abc import Iterable

_MORE = " ..."


class Lines(str):
    """Text whose line breaks are all our own. Any other string is shown as one line."""


def printable(text: str) -> str:
    """Without the characters that XML refuses or a terminal obeys."""
    return text if text.isprintable() else "".join(it if it.isprintable() else "\ufffd" for it in text)


def join_lines(texts: Iterable[str]) -> Lines:
    return Lines("\n".join(text if isinstance(text, Lines) else printable(text) for text in texts))


def shortened(text: str, width: int) -> str:
    """One line. It ends after a whole word, or else after a whole item of a list, unless that would lose most of it."""
    line = printable(text)
    if len(line) <= width:
        return line
    kept = line[: width - len(_MORE) + 1]
    ends = (end for end in (kept.rfind(" "), kept.rfind(",")) if end >= width // 2)
    return kept[: next(ends, -1)].rstrip(" ,;:") + _MORE
