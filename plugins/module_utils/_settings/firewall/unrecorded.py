"""Our rules on a node that has lost its record. Most carry a mark. firewalld's cannot, so a marked file lists them."""

from __future__ import annotations

import json
from typing import Any

from ..._base.errors import SettingError
from ..._base.host import Host
from ..._base.paths import FIREWALLD_RULES
from .. import record
from . import boot_files, firewalld
from .layer import MARK, SETTING


def marked_files(host: Host) -> list[str]:
    """The files that hold rules of ours, if the record does not know of any."""
    if SETTING in record.recorded_settings(host):
        return []
    return [*(path for path in boot_files.ALL if MARK in boot_files.read(host, path)), *host.glob(FIREWALLD_RULES)]


def listed_rules(host: Host) -> dict[str, Any]:
    """In the form of the record's entry."""
    try:
        listed = json.loads(host.read(FIREWALLD_RULES) or "{}")
    except ValueError:
        listed = None
    if not isinstance(listed, dict):
        raise SettingError(f"{FIREWALLD_RULES}, the list of our rich rules, is damaged; remove it")
    return listed


def update_list(host: Host) -> None:
    """Follow the record, and keep what an earlier one listed until the firewall has been restored."""
    entry = record.load(host).settings.get(SETTING)
    if entry is None:
        host.remove_with_drafts(FIREWALLD_RULES)
    elif firewalld.has_entries(entry.original):
        listed = listed_rules(host)
        wanted = {**{key: value for key, value in entry.original.items() if key.startswith("firewalld ")}, **listed}
        if wanted != listed:
            host.write_file(FIREWALLD_RULES, json.dumps(wanted, indent=1) + "\n", 0o600)
