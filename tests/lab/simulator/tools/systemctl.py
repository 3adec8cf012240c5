"""systemctl. Starting a unit changes its state and runs nothing. A reload of systemd is recorded as harm."""

import os
import sys

from ..machine import Unit
from ..standin import Refusal, parse_options

SITE_UNITS, VENDOR_UNITS = "/etc/systemd/system", "/usr/lib/systemd/system"
_FLAGS = "--no-reload --now --quiet|-q --value --no-pager --no-ask-password --no-block --version"


def main(node, name, args):
    options, words = parse_options(
        args, _FLAGS, "--property|-p", lambda argument: Refusal(f"systemctl: unrecognized option '{argument}'")
    )
    if "--version" in options:
        return print("systemd 249 (249.11-0ubuntu3)")
    verb, units = "".join(words[:1]), [word if "." in word else f"{word}.service" for word in words[1:]]
    if verb in ("daemon-reload", "daemon-reexec", "reboot"):
        return node.record_harm(f"systemctl {verb}")
    if verb not in _VERBS:
        raise Refusal(f"Unknown command verb {verb}.")
    if not units and verb != "show":
        raise Refusal("Too few arguments.")
    return _VERBS[verb](node, verb, units, options)


def _unit_file(node, unit):
    return next((path for path in (f"{SITE_UNITS}/{unit}", f"{VENDOR_UNITS}/{unit}") if node.exists(path)), None)


def _settings(node, unit, key):
    """The values of `key` in the unit's file and drop-ins."""
    drop_ins = f"{SITE_UNITS}/{unit}.d"
    names = sorted(os.listdir(node.root + drop_ins)) if node.exists(drop_ins) else []
    paths = [_unit_file(node, unit), *(f"{drop_ins}/{name}" for name in names if name.endswith(".conf"))]
    lines = [line for path in filter(None, paths) for line in node.read(path).splitlines()]
    return [word for line in lines if line.startswith(f"{key}=") for word in line.partition("=")[2].split()]


def _links(node, unit):
    wants = [f"{SITE_UNITS}/{name}/{unit}" for name in os.listdir(node.root + SITE_UNITS) if name.endswith(".wants")]
    return [link for link in wants if node.exists(link)]


def _active_state(node, unit):
    return "active" if unit in node.machine.units and node.machine.units[unit].active else "inactive"


def _file_state(node, unit):
    if not _unit_file(node, unit):
        return ""
    return "enabled" if _links(node, unit) else "disabled" if _settings(node, unit, "WantedBy") else "static"


def _is_active(node, verb, units, options):
    states = [_active_state(node, unit) for unit in units]
    if "--quiet" not in options:
        print("\n".join(states))
    return 0 if "active" in states else 3


def _is_enabled(node, verb, units, options):
    states = []
    for unit in units:
        states.append(_file_state(node, unit))
        if not states[-1]:
            raise Refusal(f"Failed to get unit file state for {unit}: No such file or directory")
        if "--quiet" not in options:
            print(states[-1])
    return int(set(states) == {"disabled"})


def _properties(node, unit):
    state = _active_state(node, unit)
    pid = node.machine.units[unit].pid if state == "active" else 0
    running = next((process.memlock_bytes for process in node.machine.processes if process.pid == pid), 8 << 20)
    memlock = [running or "infinity", *_settings(node, unit, "LimitMEMLOCK")][-1]
    return {
        "MainPID": pid,
        "LimitMEMLOCK": memlock,
        "LimitMEMLOCKSoft": memlock,
        "Id": unit,
        "LoadState": "loaded" if _unit_file(node, unit) else "not-found",
        "ActiveState": state,
        "SubState": "running" if pid else "exited" if state == "active" else "dead",
        "FragmentPath": _unit_file(node, unit) or "",
        "UnitFileState": _file_state(node, unit),
    }


def _show(node, verb, units, options):
    """Properties come in systemd's order, not in the order asked for."""
    wanted = [name for names in options.every("--property") for name in names.split(",")]
    manager = {"Version": "249.11-0ubuntu3", "DefaultLimitMEMLOCK": 8 << 20, "DefaultLimitMEMLOCKSoft": 8 << 20}
    blocks = []
    for properties in [_properties(node, unit) for unit in units] or [manager]:
        chosen = {name: value for name, value in properties.items() if name in wanted or not wanted}
        blocks.append("".join(f"{v}\n" if "--value" in options else f"{name}={v}\n" for name, v in chosen.items()))
    print("\n".join(blocks), end="")


def _set_enabled(node, verb, units, options):
    for unit in units:
        path = _unit_file(node, unit)
        if not path:
            raise Refusal(f"Failed to {verb} unit: Unit file {unit} does not exist.")
        for link in _links(node, unit) if verb == "disable" else ():
            os.unlink(node.root + link)
            if not os.listdir(os.path.dirname(node.root + link)):
                os.rmdir(os.path.dirname(node.root + link))
            print(f"Removed {link}.", file=sys.stderr)
        for target in _settings(node, unit, "WantedBy") if verb == "enable" else ():
            link = f"{SITE_UNITS}/{target}.wants/{unit}"
            if not node.exists(link):
                os.makedirs(os.path.dirname(node.root + link), exist_ok=True)
                os.symlink(path, node.root + link)
                print(f"Created symlink {link} -> {path}.", file=sys.stderr)
    if "--no-reload" not in options:
        node.record_harm(f"systemctl {verb} {' '.join(units)} (reloads systemd)")
    if "--now" in options:
        _set_active(node, "start" if verb == "enable" else "stop", units, options)


def _set_active(node, verb, units, options):
    for unit in units:
        if not _unit_file(node, unit):
            raise Refusal(f"Failed to {verb} {unit}: Unit {unit} not found.", 5)
        with node.changing() as machine:
            state = machine.units.setdefault(unit, Unit(active=False))
            if verb != "start" and state.active and state.pid:
                machine.harm.append(f"systemctl {verb} {unit}")
            state.active = verb != "stop"


_VERBS = {
    "is-active": _is_active,
    "is-enabled": _is_enabled,
    "show": _show,
    **dict.fromkeys(("enable", "disable"), _set_enabled),
    **dict.fromkeys(("start", "stop", "restart"), _set_active),
}
