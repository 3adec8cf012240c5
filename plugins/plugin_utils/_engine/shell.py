"""Calls that need only a POSIX shell on the node, since it may have no Python: scripts, and files for them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

from ...module_utils._base.paths import TOOLS_DIR, TOOLS_DIRS
from ...module_utils._probes.toolkit import MARK
from .ansible_internals import NodeAction
from .progress import Progress

SHELL = "internal_shell"
Said = dict[str, list[str]]  # what the scripts printed, by key

_START = Path(__file__).with_name("shell_start.sh")
_MIB = 1 << 20
_PIECE_BYTES = 32 * _MIB  # Each fork holds one in memory.
# It reads on after a failure, or Ansible would take the closed pipe for a lost connection.
_WRITE = """words=$(dd of="$file" bs=1048576 seek="$mib" conv=notrunc 2>&1) ||
  { cat >/dev/null; fail "copying failed: $(printf '%s' "$words" | head -n 1)"; }
"""


class ShellStep(TypedDict, total=False):
    timeout_s: float  # of the script, or of each piece of an upload
    script: str
    as_root: bool
    stdin: str  # only without root, which some sites grant only on a terminal
    fetches_bytes: int  # for the progress
    upload: str  # a file on the controller, in place of a script
    to: str  # a file on the node that the login user can write


def script(*files: Path, root: str, **variables: object) -> str:
    """The files' text, after the start that all scripts share and with these variables."""
    shared = {"root": root_prefix(root), "default_dir": TOOLS_DIR, "dirs_file": TOOLS_DIRS, "mark": MARK}
    given = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in {**shared, **variables}.items())
    return given + "".join(map(_without_comments, (_START, *files)))


def root_prefix(root: str) -> str:
    return os.path.normpath(root).rstrip("/")


@cache
def _without_comments(path: Path) -> str:
    return re.sub(r"^\s*(#.*)?\n", "", path.read_text(encoding="ascii"), flags=re.MULTILINE)


def run_steps(action: NodeAction, args: dict[str, Any], allow: Callable[[float], object]) -> dict[str, Any]:
    """Stops at the first step that fails. The result is shaped like a module's. `allow` sets the deadline anew."""
    said: Said = {}
    progress = Progress(action, args.get("progress"))
    try:
        for step in args["steps"]:
            for text, data, count in _commands(step):
                allow(step["timeout_s"])
                failure = run_script(action, text, said, step.get("as_root", False), data)
                if failure:
                    return {"failed": True, "changed": "changed" in said, **failure}
                progress.advance(count)
    finally:
        progress.finish()
    return {"changed": "changed" in said, "said": said}


def _commands(step: ShellStep) -> Iterator[tuple[str, bytes | None, int]]:
    """Each script, with its standard input and the bytes that it brings to the node."""
    if "script" in step:
        yield step["script"], step.get("stdin", "").encode() or None, step.get("fetches_bytes", 0)
        return
    with open(step["upload"], "rb") as file:
        # Each piece names its place, so that one which ssh sends twice does no harm.
        for number, piece in enumerate(iter(lambda: file.read(_PIECE_BYTES), b"")):
            yield script(root="/", file=step["to"], mib=number * _PIECE_BYTES // _MIB) + _WRITE, piece, len(piece)


def run_script(
    action: NodeAction, text: str, said: Said, as_root: bool = False, stdin: bytes | None = None
) -> dict[str, str] | None:
    """Adds what it prints to `said`. Returns why it failed."""
    # On one line, which a login shell such as csh needs.
    escaped = f"{text}say end yes".replace("\\", "\\\\").replace("\n", "\\n")
    stdout, stderr = action.run_shell(f'eval "$(printf %b {shlex.quote(escaped)})"', as_root, stdin)
    new: Said = {}
    for key, value in re.findall(r"^@(\w+) (.*?)\r*$", stdout, re.MULTILINE):
        new.setdefault(key, []).append(value)
        said.setdefault(key, []).append(value)
    if "error" in new:
        return {"msg": new["error"][0].strip()}
    if "end" in new:
        return None
    # Before its first word, the cause is likely sudo's.
    return {"msg": "the script on the node was cut short", **({} if new else {"module_stderr": f"{stdout}\n{stderr}"})}
