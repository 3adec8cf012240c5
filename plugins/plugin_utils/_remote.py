"""One module call on one node, where every way of failing becomes a reply."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ._firewall import confirmation
from ._model import Failure, Reply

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
_LIST_PYTHONS = 'for p in python3 /usr/libexec/platform-python python; do "$p" -V 2>&1; done; true'


class _DeadlinePassed(BaseException):
    """Not an Exception, so that no retry inside a connection plugin catches it."""


def call_module(action: Any, order: dict[str, Any], task_vars: dict[str, Any]) -> Reply:
    task_vars = _with_silent_discovery(task_vars)
    reply = _attempt(action, order, task_vars)
    if reply.failure == "no_root" and order["root_optional"]:
        refusal = reply.reason
        action._connection.set_become_plugin(None)
        reply = _attempt(action, order, task_vars)
        reply.root_refusal = refusal
    return reply


def _with_silent_discovery(task_vars: dict[str, Any]) -> dict[str, Any]:
    """Ansible warns once a host about the Python it discovers; a thousand of those would bury the result."""
    if constants.config.get_config_value("INTERPRETER_PYTHON", variables=task_vars) != "auto":
        return task_vars
    return {**task_vars, "ansible_python_interpreter": "auto_silent"}


def _attempt(action: Any, order: dict[str, Any], task_vars: dict[str, Any]) -> Reply:
    reply = Reply(sent_at=time.time())
    try:
        with _deadline(order["timeout_s"]):
            reply.result = _execute(action, order["module"], dict(order["args"]), task_vars)
            reply.failure, reply.reason = _diagnose(reply.result)
            if reply.failure == "no_python":
                listing = action._low_level_execute_command(_LIST_PYTHONS, sudoable=False)
                reply.result = {"pythons": re.findall(r"^Python (\d+\.\d+)", listing["stdout"], re.MULTILINE)}
    except _DeadlinePassed:
        _end_children()
        reply.failure, reply.reason = "timed_out", f"no answer within {order['timeout_s']:g} s"
    except AnsibleError as error:
        reply.reason = _one_line(str(error))
        is_connection = isinstance(error, AnsibleConnectionFailure)
        reply.failure = (
            "no_root" if _ROOT_REFUSED.search(reply.reason) else "unreachable" if is_connection else "failed"
        )
    reply.received_at = time.time()
    reply.result = {key: value for key, value in reply.result.items() if key not in ("invocation", "exception")}
    return reply


def _execute(action: Any, module: str, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    if module == confirmation.MODULE:
        return confirmation.change_firewall(action, args, task_vars)
    result: dict[str, Any] = action._execute_module(module, args, task_vars=task_vars)
    return result


def _diagnose(result: dict[str, Any]) -> tuple[Failure | None, str]:
    if not result.get("failed"):
        return None, ""
    message = str(result.get("msg", ""))
    printed = f"{result.get('module_stderr', '')}\n{result.get('module_stdout', '')}".strip()
    if "module_stderr" in result and _ROOT_REFUSED.search(printed):
        return "no_root", _one_line(printed)
    if _NO_PYTHON.search(f"{message} {printed}") and ("module_stderr" in result or "requires" in message):
        return "no_python", _one_line(printed.splitlines()[-1] if printed else message)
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
    for listing in Path(f"/proc/{os.getpid()}/task").glob("*/children"):
        for pid in listing.read_text().split():
            with contextlib.suppress(OSError):
                os.kill(int(pid), signal.SIGTERM)
