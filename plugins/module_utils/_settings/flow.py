"""The one way in which a setting's module applies and undoes it.

Every interruption is safe, because the record is written before anything that it describes, and removed after.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from .._base.errors import BusyError, SettingError
from .._base.host import Host
from .._base.module import node_argument_spec
from .._base.paths import RECORD, UNIT, UNIT_LINK
from .._guard.guard import Guard, guard_argument_spec, guard_of
from . import boot, record
from .plan import Plan, describe
from .setting import Setting


@dataclass
class SettingOutcome:
    plan: Plan
    files: dict[str, str] = field(default_factory=dict)  # what happens to each file that changes

    @property
    def changed(self) -> bool:
        return bool(self.plan.changes or self.files)

    def as_result(self) -> dict[str, Any]:
        changes = self.plan.changes
        before = describe({target: self.plan.current.get(target, "") for target in changes})
        after = [*describe(changes), *(f"{path}: {fate}" for path, fate in self.files.items())]
        return {
            "changed": self.changed,
            "changes": self.plan.describe_changes(),
            "files": list(self.files),
            "diff": {"before": _text(before), "after": _text(after)},
            "msg": self.plan.note,
        }


def setting_argument_spec(**options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return node_argument_spec(
        state={"type": "str", "choices": ["applied", "restored"], "default": "applied"},
        persist={"type": "str", "choices": ["changed", "always"], "default": "changed"},
        **guard_argument_spec(),
        **options,
    )


def run_setting(module: Any, setting: Setting) -> None:
    """The main body of every setting's module."""
    guard = guard_of(module)
    try:
        if module.params["state"] == "restored":
            outcome = restore(setting, guard, module.check_mode)
        else:
            outcome = apply(setting, guard, module.check_mode, module.params["persist"] == "always")
    except BusyError as error:
        module.fail_json(msg=f"{setting.name}: the node is busy, so nothing was changed: {error}", busy=str(error))
    except SettingError as error:
        module.fail_json(msg=f"{setting.name}: {error}")
    except OSError as error:
        module.fail_json(msg=f"{setting.name}: cannot write {error.filename or 'a file'}: {error.strerror}")
    else:
        module.exit_json(**outcome.as_result())


def apply(setting: Setting, guard: Guard, check_mode: bool, always_persist: bool = False) -> SettingOutcome:
    """Record the original values, install the boot files, set the wanted values and read them back."""
    host = guard.host
    entry = record.load(host).settings.get(setting.name)
    plan = setting.survey(host)
    if not (entry or plan.changes or always_persist):
        return SettingOutcome(plan)
    files = _files(setting, host, plan.wanted) if plan.wanted else {}
    obsolete = [path for path in entry.files if path not in files] if entry else []
    outcome = SettingOutcome(plan, {**_files_to_write(host, files), **dict.fromkeys(obsolete, "removed")})
    if files and (entry is None or any(entry.files.get(path) != record.digest(text) for path, text in files.items())):
        outcome.files[RECORD] = "written"
    if not outcome.changed:
        return outcome
    refusal = (boot.masked(host, files) or setting.refusal(host)) if plan.wanted else None
    if refusal:
        raise SettingError(refusal)
    if check_mode:
        return outcome
    with guard.changing():
        _change(setting, host, plan, files, obsolete)
    return outcome


def restore(setting: Setting, guard: Guard, check_mode: bool) -> SettingOutcome:
    """Remove the setting's files, put the recorded values back, and drop it from the record."""
    host = guard.host
    entry = record.load(host).settings.get(setting.name)
    if entry is None:
        return SettingOutcome(Plan(note="nothing is recorded"))
    current = setting.current(host)
    # A target that has gone took its value with it, and one that only our files set goes back with them.
    original = {target: str(value) for target, value in entry.original.items() if target in current}
    plan = Plan(current, original if setting.actions(host, original) else {})
    removed = {path: "removed" for path in entry.files if path != UNIT and host.exists(path)}
    outcome = SettingOutcome(plan, {**removed, RECORD: f"{setting.name} removed"})
    if check_mode:
        return outcome
    with guard.changing():
        boot.uninstall(host, entry.files)
        _set_and_read_back(setting, host, plan.changes)
        record.forget(host, setting.name)
    return outcome


def _change(setting: Setting, host: Host, plan: Plan, files: dict[str, str], obsolete: list[str]) -> None:
    was_persisted = host.exists(boot.step_path(setting.boot_order, setting.name))
    record.remember(host, setting.name, {target: plan.current[target] for target in plan.wanted}, files)
    boot.uninstall(host, obsolete)
    record.forget_files(host, setting.name, obsolete)
    boot.install(host, files)
    try:
        _set_and_read_back(setting, host, plan.changes)
    except SettingError:
        if not was_persisted:
            boot.uninstall(host, files)  # What has never worked is not tried again unattended.
        raise


def _files(setting: Setting, host: Host, wanted: Mapping[str, str]) -> dict[str, str]:
    # One group for each target, so that a GPU that is lost at boot does not cost the others their setting.
    groups = [setting.actions(host, {target: value}) for target, value in setting.boot_values(wanted).items()]
    script = boot.step_path(setting.boot_order, setting.name)
    return {**boot.script_files(host, script, setting.boot_preamble(host), groups), **setting.files(host)}


def _files_to_write(host: Host, files: Mapping[str, str]) -> dict[str, str]:
    stale = [path for path, content in files.items() if host.read(path) != content.strip()]
    if UNIT in files and not boot.is_enabled(host):
        stale.append(UNIT_LINK)
    return dict.fromkeys(stale, "written")


def _set_and_read_back(setting: Setting, host: Host, values: dict[str, str]) -> None:
    if not values:
        return
    for action in setting.actions(host, values):
        action.run(host)
    current = setting.survey(host).current
    wrong = {
        target: f"reads {current.get(target, 'nothing')} after it was set to {value}"
        for target, value in Plan(current, values).changes.items()
    }
    if wrong:
        raise SettingError(
            f"the change had no effect: {'; '.join(describe(wrong))}. {setting.ineffective_hint}".strip()
        )


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
