"""The controller's half of a firewall change: proving, over a new connection, that it can still get in."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleConnectionFailure

MODULE = "gpu_cluster.readiness.cluster_firewall"
# How long after its deadline the node may take to undo the change and answer again.
UNDO_GRACE_S = 90
_RETRY_S = 2


def change_firewall(action: Any, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    if action._connection.transport == "local":
        args = {**args, "confirm_within_s": 0}
    result: dict[str, Any] = action._execute_module(MODULE, args, task_vars=task_vars)
    within_s = result.pop("confirm_within_s", 0)
    if not within_s:
        return result
    confirmation = {"state": "confirmed", "root": args.get("root", "/")}
    answer = _call_anew(action, confirmation, task_vars, within_s + UNDO_GRACE_S)
    return {**answer, "changed": False} if answer.get("failed") else result


def _call_anew(action: Any, args: dict[str, Any], task_vars: dict[str, Any], patience_s: float) -> dict[str, Any]:
    """Keeps trying past the node's deadline, so as to report what it has done rather than guess."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            with _new_connection(action._connection):
                answer: dict[str, Any] = action._execute_module(MODULE, dict(args), task_vars=task_vars)
            return answer
        except AnsibleConnectionFailure as error:
            if time.monotonic() > deadline:
                why = " ".join(str(error).split())
                advice = "it should have undone the change by now, so look at its console"
                return {"failed": True, "msg": f"cluster_firewall: the node takes no new connection ({why}); {advice}"}
            time.sleep(_RETRY_S)


@contextlib.contextmanager
def _new_connection(connection: Any) -> Iterator[None]:
    """A connection that is already open proves nothing: firewalls let established ones live."""
    if connection.transport != "ssh":
        connection.reset()
        yield
        return
    usual = connection.get_option("ssh_args")
    connection.set_option("ssh_args", f"-o ControlPath=none {usual or ''}")  # ssh keeps an option's first value
    try:
        yield
    finally:
        connection.set_option("ssh_args", usual)
