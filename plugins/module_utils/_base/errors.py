"""The two ways in which a module declines to work."""

from __future__ import annotations


class SettingError(Exception):
    """A setting cannot be read, changed or undone. The message is for the operator."""


class BusyError(Exception):
    """The node is in use, or may be. The message says by what."""
