"""The controller's half of a firewall change: proving, over a new connection, that it can still get in."""

from __future__ import annotations

import time
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from .ansible_internals import NodeAction

MODULE = "cluster_firewall"
# How long after its deadline the node may take to undo the change and answer again.
UNDO_GRACE_S = 90
_RETRY_S = 2


def change_firewall(action: NodeAction, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    if action.is_local:
        args = {**args, "confirm_within_s": 0}
    result = action.run_module(MODULE, args, task_vars)
    within_s = result.pop("confirm_within_s", 0)
    if not within_s:
        return result
    confirmation = {"state": "confirmed", "root": args.get("root", "/")}
    answer = _call_anew(action, confirmation, task_vars, within_s + UNDO_GRACE_S)
    return {**answer, "changed": False} if answer.get("failed") else result


def _call_anew(
    action: NodeAction, args: dict[str, Any], task_vars: dict[str, Any], patience_s: float
) -> dict[str, Any]:
    """Keeps trying past the node's deadline, so as to report what it has done rather than guess."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            # A connection that is already open proves nothing: firewalls let established ones live.
            with action.new_connection():
                return action.run_module(MODULE, args, task_vars)
        except AnsibleConnectionFailure as error:
            if time.monotonic() > deadline:
                why = " ".join(str(error).split())
                advice = "it should have undone the change by now, so look at its console"
                return {"failed": True, "msg": f"cluster_firewall: the node takes no new connection ({why}); {advice}"}
            time.sleep(_RETRY_S)
