"""One module call on one node, where every way of failing becomes a reply."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._base.text import version_key
from .._model.calls import Failure, Reply, SentCall, with_waits
from .ansible_internals import NodeAction
from .confirmation import change_firewall
from .shell import SHELL, Said, run_script, run_steps, script

_ROOT_REFUSED = re.compile(
    r"(sudo|su|doas|become) password|privilege escalation|\bsudo: |sudoers|not allowed to (execute|run sudo)"
    r"|may not run sudo|(sudo|doas)\S*: (command )?not found|become (prompt|success)",
    re.IGNORECASE,
)
_NO_PYTHON = re.compile(
    r"SyntaxError|requires (a minimum of )?Python|interpreter.* not found|python\S*: (command )?not found"
    r"|set the correct interpreter|python\S*: No such file|future feature annotations",
    re.IGNORECASE,
)
_DISCOVERY_MODES = ("auto", "auto_silent", "auto_legacy", "auto_legacy_silent")
_OLDEST_PYTHON = (3, 7)
# RHEL's newer Pythons have only a name with their version.
_PYTHONS = " ".join(
    [
        *(f"python3.{minor}" for minor in range(_OLDEST_PYTHON[1], 21)),
        *("python3", "/usr/bin/python3", "/usr/libexec/platform-python", "python"),
    ]
)
_LIST_PYTHONS = Path(__file__).with_name("list_pythons.sh")


class _DeadlinePassed(BaseException):
    """Not an Exception, so that no retry inside a connection plugin catches it."""


def call_module(action: NodeAction, call: SentCall, task_vars: dict[str, Any]) -> Reply:
    discovers = constants.config.get_config_value("INTERPRETER_PYTHON", variables=task_vars) in _DISCOVERY_MODES
    if discovers:
        # Ansible warns once a host about the Python it discovers; a thousand of those would bury the result.
        task_vars = {**task_vars, "ansible_python_interpreter": "auto_silent"}
    if call["python"]:
        task_vars = {**task_vars, "ansible_python_interpreter": call["python"]}
    reply = _attempt(action, call, task_vars)
    if reply.failure == "no_root" and call["root_optional"]:
        refusal = reply.reason
        action.give_up_root()
        reply = _attempt(action, call, task_vars)
        reply.root_refusal = refusal
    reply.python = call["python"]
    if reply.failure == "no_python":
        # Only the toolkit's may replace a Python that the user has named.
        pythons = [*(reply.result["usable"] if discovers else ()), *reply.result["toolkits"]]
        return _with_working_python(action, call, task_vars, reply, pythons)
    return reply


def _with_working_python(
    action: NodeAction, call: SentCall, task_vars: dict[str, Any], first: Reply, pythons: list[str]
) -> Reply:
    """Discovery may take a version manager's shim that starts nothing, and in 2.16 it takes RHEL 8's Python 3.6."""
    for python in pythons:
        reply = _attempt(action, call, {**task_vars, "ansible_python_interpreter": python})
        reply.root_refusal = first.root_refusal
        if not reply.failure:
            reply.python = python
            reply.result.setdefault("ansible_facts", {})["discovered_interpreter_python"] = python
        if reply.failure != "no_python":
            return reply
    return first


def _attempt(action: NodeAction, call: SentCall, task_vars: dict[str, Any]) -> Reply:
    reply = Reply(sent_at=time.time())
    try:
        with _deadline(call["timeout_s"]):
            reply.result = _result(action, call, task_vars)
            reply.failure, reply.reason = _diagnose(reply.result, needs_python=call["module"] != SHELL)
            if reply.failure == "no_python":
                reply.result = _pythons(action, call)
    except _DeadlinePassed:
        _end_children()
        waited_s = round(time.time() - reply.sent_at) if call["module"] == SHELL else call["timeout_s"]
        reply.failure, reply.reason = "timed_out", f"no answer within {waited_s:g} s"
    except AnsibleError as error:
        reply.reason = _one_line(str(error))
        reply.failure = _kind_of(error, reply.reason)
    if reply.failure in ("unreachable", "timed_out"):
        action.leave_temporary_folder()
    reply.received_at = time.time()
    reply.result = {key: value for key, value in reply.result.items() if key not in ("invocation", "exception")}
    return reply


def _kind_of(error: AnsibleError, reason: str) -> Failure:
    if _ROOT_REFUSED.search(reason):
        return "no_root"
    # Mitogen has no connection without a Python at the far end, but the node has answered.
    is_without_python = _NO_PYTHON.search(reason) or reason.startswith("Child start failed")
    return "unreachable" if isinstance(error, AnsibleConnectionFailure) and not is_without_python else "failed"


def _result(action: NodeAction, call: SentCall, task_vars: dict[str, Any]) -> dict[str, Any]:
    if call["module"] == SHELL:
        return run_steps(action, call["args"], allow=partial(signal.setitimer, signal.ITIMER_REAL))
    if "confirm_within_s" in call["args"]:
        return change_firewall(action, call["args"], task_vars)
    return action.run_module(call["module"], with_waits(call["args"]), task_vars)


def _pythons(action: NodeAction, call: SentCall) -> dict[str, Any]:
    """The newest of the system's, and the paths of all that can run our modules, the newest first."""
    said: Said = {}
    run_script(action, script(_LIST_PYTHONS, root=call["args"]["root"], dir=call["tools_dir"], pythons=_PYTHONS), said)
    found = re.findall(r"^(\d+\.\d+) (/[\w./+-]+)$", "\n".join(said.get("python", ())), re.MULTILINE)
    found.sort(key=lambda entry: version_key(entry[0]), reverse=True)
    version, path = found[0] if found else (None, None)
    usable = dict.fromkeys(entry[1] for entry in found if version_key(entry[0]) >= _OLDEST_PYTHON)
    toolkits = [it for it in said.get("toolkit", ()) if re.fullmatch(r"/[\w./+-]+", it)]
    return {"python_version": version, "python": path, "usable": list(usable), "toolkits": toolkits}


def _diagnose(result: dict[str, Any], needs_python: bool) -> tuple[Failure | None, str]:
    if not result.get("failed"):
        return None, ""
    message = str(result.get("msg", ""))
    printed = f"{result.get('module_stderr', '')}\n{result.get('module_stdout', '')}".strip()
    if "module_stderr" in result and _ROOT_REFUSED.search(printed):
        return "no_root", _one_line(printed)
    may_lack_python = needs_python and ("module_stderr" in result or "requires" in message)
    if may_lack_python and _NO_PYTHON.search(f"{message}\n{printed}"):
        lines = [line for line in (*printed.splitlines(), message) if _NO_PYTHON.search(line)]
        return "no_python", _one_line(lines[0])
    return "failed", _one_line(printed.splitlines()[-1] if printed else message, limit=1000)


def _one_line(text: str, limit: int = 300) -> str:
    return " ".join(text.split())[:limit]


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def give_up(_signal: int, _frame: object) -> None:
        raise _DeadlinePassed

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def _end_children() -> None:
    """End the ssh that this worker started for the call."""
    for pid in _children():
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)


def _children() -> list[int]:
    listings = Path(f"/proc/{os.getpid()}/task").glob("*/children")
    return [int(pid) for listing in listings for pid in listing.read_text().split()]
