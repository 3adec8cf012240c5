# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..plugin_utils._engine.ansible_internals import NodeAction
from ..plugin_utils._engine.confirmation import change_firewall


class ActionModule(NodeAction):
    def act(self) -> dict[str, Any]:
        return change_firewall(self, self.args, self.task_vars)
