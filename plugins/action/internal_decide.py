# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

import re
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase

from ..plugin_utils._errors import UserError
from ..plugin_utils._loading import import_relative
from ..plugin_utils._workspace import Workspace

# What a node printed must not drive the operator's terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class ActionModule(ActionBase):
    _requires_connection = False
    _VALID_ARGS = frozenset({"stage", "wave"})

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        file, _dot, function = self._task.args["stage"].partition(".")
        wave = [int(self._task.args["wave"])] if "wave" in self._task.args else []
        workspace = Workspace(constants.DEFAULT_LOCAL_TMP)
        try:
            run = workspace.load()
            decision = getattr(import_relative(f"_stages.{file}"), function)(run, *wave)
        except UserError as error:
            return {"failed": True, "msg": str(error)}
        workspace.save(run)
        if decision.message:
            self._display.display(_CONTROL_CHARACTERS.sub(" ", decision.message))
        failure = {"failed": True, "msg": decision.error} if decision.error else {}
        return {"changed": False, **decision.values, **failure}
