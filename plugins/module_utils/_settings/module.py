"""The options and the main body that the modules of all settings share."""

from __future__ import annotations

from typing import Any

from .._base.errors import BusyError, SettingError
from .._base.module import node_argument_spec
from .._guard.guard import guard_argument_spec, guard_of
from . import flow
from .setting import Setting


def setting_argument_spec(**options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return node_argument_spec(
        state={"type": "str", "choices": ["applied", "restored"], "default": "applied"},
        persist={"type": "str", "choices": ["changed", "always"], "default": "changed"},
        **guard_argument_spec(),
        **options,
    )


def run_setting(module: Any, setting: Setting) -> None:
    guard = guard_of(module)
    try:
        if module.params["state"] == "restored":
            outcome = flow.restore(setting, guard, module.check_mode)
        else:
            outcome = flow.apply(setting, guard, module.check_mode, module.params["persist"] == "always")
    except BusyError as error:
        module.fail_json(msg=f"{setting.name}: the node is busy, so nothing was changed: {error}", busy=str(error))
    except SettingError as error:
        module.fail_json(msg=f"{setting.name}: {error}")
    except OSError as error:
        module.fail_json(msg=f"{setting.name}: cannot write {error.filename or 'a file'}: {error.strerror}")
    else:
        module.exit_json(**outcome.as_result())
