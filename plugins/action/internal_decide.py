# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from functools import partial
from typing import Any

from ..plugin_utils._base.errors import UserError
from ..plugin_utils._engine.ansible_internals import PlayAction, private_folder
from ..plugin_utils._engine.workspace import Workspace
from ..plugin_utils._play.announcing import take_stage
from ..plugin_utils._play.catalogue import CATALOGUE


class ActionModule(PlayAction):
    options = ("stage", "wave")

    def act(self) -> dict[str, Any]:
        stage = partial(take_stage, str(self.args["stage"]), [int(self.args["wave"])] if "wave" in self.args else [])
        present = self.task_vars["ansible_play_hosts"]
        try:
            decision = Workspace(private_folder()).decide(CATALOGUE, stage, present)
        except UserError as error:
            return {"failed": True, "msg": str(error)}
        if decision.message:
            self.show(decision.message)
        failure = {"failed": True, "msg": str(decision.error)} if decision.error else {}
        return {"changed": False, "takes_s": decision.takes_s, **decision.values, **failure}
