"""The error that stops a run."""

from __future__ import annotations


class UserError(Exception):
    """Something that the user gave is wrong. The message is shown as it is, without a traceback."""
