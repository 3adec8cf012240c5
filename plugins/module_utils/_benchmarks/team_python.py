"""The command that starts the training team's Python, after its set-up script and as its user."""

from __future__ import annotations

# The script sees no arguments, and cannot swallow the program that waits on standard input.
_AFTER_SETUP = 'command=("$@"); set --; . "$0" </dev/null >&2 && exec "${command[@]}"'


def python_command(python: str, setup_script: str | None, user: str | None = None) -> list[str]:
    """The program comes on standard input; append its arguments."""
    as_user = ["runuser", "-u", user, "--"] if user else []
    setup = ["bash", "-c", _AFTER_SETUP, setup_script] if setup_script else []
    return [*as_user, *setup, python, "-"]
