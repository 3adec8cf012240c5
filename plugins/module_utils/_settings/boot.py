"""Repeating settings at boot: one unit that runs one shell script for each setting, in order.

systemd is never told. It finds the unit when it next starts, and a reload would take the GPUs away from running
containers.
"""

from __future__ import annotations

import posixpath
from typing import Iterable, Mapping, Sequence

from .._base.errors import SettingError
from .._base.host import Host
from .._base.paths import BOOT_DIR, STATE_DIR, UNIT, UNIT_LINK
from .setting import Action, Command

HEADER = "# Written by gpu_cluster.readiness. Its playbook cluster_restore removes this file."
_DRIVER_WAIT_S = 300
_DRIVER_POLL_S = 5

# The units in After= load the drivers, or set the same values and must not have the last word.
_UNIT_TEXT = f"""{HEADER}
[Unit]
Description=Repeat the settings made by gpu_cluster.readiness
RequiresMountsFor={STATE_DIR}
After=systemd-modules-load.service openibd.service nvidia-persistenced.service nvidia-fabricmanager.service
After=tuned.service cpupower.service cpufrequtils.service
Before=slurmd.service

[Service]
Type=oneshot
RemainAfterExit=yes
TimeoutStartSec=20min
ExecStart=/bin/sh -c 'failed=0; for step in {BOOT_DIR}/*.sh; do /bin/sh "$$step" || failed=1; done; exit $$failed'

[Install]
WantedBy=multi-user.target
"""


def step_path(boot_order: int, name: str) -> str:
    """Where a setting's boot script is."""
    return f"{BOOT_DIR}/{boot_order:02d}-{name}.sh"


def script_files(host: Host, path: str, preamble: Sequence[str], groups: Iterable[Sequence[Action]]) -> dict[str, str]:
    """A setting's script and the unit. A group of actions stops at its first failure, and the next group still runs."""
    commands = [" &&\n  ".join(action.shell(host) for action in group) + " || failed=1" for group in groups if group]
    if not commands:
        return {}
    lines = ["#!/bin/sh", HEADER, "export LC_ALL=C", *preamble, "failed=0", *commands, 'exit "$failed"']
    return {path: "\n".join(lines) + "\n", UNIT: _UNIT_TEXT}


def wait_for_driver(host: Host, argv: Sequence[str]) -> list[str]:
    """Shell lines that wait until a command succeeds. They count tries, because the clock may jump during boot."""
    return [
        f"tries={_DRIVER_WAIT_S // _DRIVER_POLL_S}",
        f"until {Command(argv).shell(host)} > /dev/null 2>&1; do",
        '  [ "$((tries -= 1))" -gt 0 ] || { echo "$0: the driver did not come up" >&2; exit 1; }',
        f"  sleep {_DRIVER_POLL_S}",
        "done",
    ]


def is_enabled(host: Host) -> bool:
    return host.read_link(UNIT_LINK) == UNIT


def masked(host: Host, paths: Iterable[str]) -> str | None:
    """Why these files must not be written. Through the link of `systemctl mask`, that would replace /dev/null."""
    link = next((path for path in paths if host.read_link(path)), None)
    return link and f"{link} is a link to {host.read_link(link)}; remove it, or unmask the unit"


def install(host: Host, files: Mapping[str, str]) -> None:
    for path, content in files.items():
        if host.read(path) != content.strip():
            _write(host, path, content)
    if UNIT in files and not is_enabled(host):
        host.make_dirs(posixpath.dirname(UNIT_LINK))
        host.remove(UNIT_LINK)
        host.make_link(UNIT_LINK, UNIT)


def _write(host: Host, path: str, content: str) -> None:
    try:
        host.make_dirs(posixpath.dirname(path))
        host.write_file(path, content)
    except OSError as error:
        raise SettingError(f"cannot write {path}: {error.strerror}") from error


def uninstall(host: Host, paths: Iterable[str]) -> None:
    """Remove a setting's files. The unit is shared, and goes with the last script."""
    for path in paths:
        if path != UNIT:
            host.remove_with_drafts(path)
    if not host.glob(f"{BOOT_DIR}/*.sh"):
        host.remove(UNIT_LINK)
        host.remove_with_drafts(UNIT)
        host.remove_empty_dir(BOOT_DIR)
