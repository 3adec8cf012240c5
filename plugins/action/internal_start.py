# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

from typing import Any

from ..plugin_utils._engine import libraries  # noqa: F401  # isort: skip
from ..plugin_utils._base.errors import UserError
from ..plugin_utils._engine.ansible_internals import PlayAction
from ..plugin_utils._engine.masking import Masker

# Ansible loads this file in its main process, so each forked worker inherits the imports instead of repeating them.
from ..plugin_utils._play.entering import enter_role


class ActionModule(PlayAction):
    options = ("inventory", "only")

    def act(self) -> dict[str, Any]:
        try:
            return {"changed": False, **enter_role(self)}
        except UserError as error:
            return {"failed": True, "msg": str(Masker().console(error.message))}
