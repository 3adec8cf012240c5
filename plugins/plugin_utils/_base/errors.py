"""The error that stops a run."""

from __future__ import annotations

from .lines import join_lines


class UserError(Exception):
    """Something that the user gave is wrong. Each argument is a line of the message, shown without a traceback."""

    def __init__(self, *lines: str) -> None:
        self.message = join_lines(lines)
        super().__init__(self.message)
