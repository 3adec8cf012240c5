# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase

from ..plugin_utils._remote import call_module
from ..plugin_utils._workspace import Workspace


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset({"step", "node"})

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        step, node = self._task.args["step"], self._task.args.get("node", task_vars["inventory_hostname"])
        workspace = Workspace(constants.DEFAULT_LOCAL_TMP)
        order = workspace.take("orders", node, step)
        if order is None:
            return {"changed": False, "skipped": True, "msg": "Nothing to do on this node."}
        reply = call_module(self, order, task_vars)
        workspace.put_reply(node, step, reply)
        if reply.failure in ("unreachable", "timed_out"):
            self._connection._shell.tmpdir = None  # removing it would wait for the node again
        if reply.failure:
            self._display.display(f"{node}: {reply.failure.replace('_', ' ')}", color=constants.COLOR_WARN)
        # Keeping the interpreter that Ansible discovered saves round trips in each later call.
        discovered = {key: value for key, value in reply.result.get("ansible_facts", {}).items() if key != "node_facts"}
        extras = {"ansible_facts": discovered, "diff": reply.result.get("diff")}
        return {"changed": bool(reply.result.get("changed")), **{key: value for key, value in extras.items() if value}}
