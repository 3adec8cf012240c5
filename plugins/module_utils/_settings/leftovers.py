"""Files of ours that no record lists, because the record was lost. They are known by their names."""

from __future__ import annotations

import posixpath

from .._base.host import Host
from .._base.paths import BOOT_DIR, LIMITS_FILE, RECORD, UNIT, UNIT_LINK, drop_in
from . import boot, record

# The unit comes last, so that a removal that is killed leaves the sign that values were changed.
_PATTERNS = (LIMITS_FILE, drop_in("*"), f"{BOOT_DIR}/*.sh", UNIT)


def recorded_settings(host: Host) -> dict[str, record.RecordedSetting]:
    """Empty if the record has gone. Raises SettingError if it is there and cannot be trusted."""
    return record.load(host).settings if host.exists(RECORD) else {}


def find(host: Host) -> list[str]:
    listed = {path for entry in recorded_settings(host).values() for path in entry.files}
    link = [UNIT_LINK] if boot.is_enabled(host) and UNIT not in listed else []
    # We write no link in these places. One that is there masks a unit, and is the site's.
    files = [path for pattern in _PATTERNS for path in host.glob(pattern) if not host.read_link(path)]
    return [*link, *(path for path in files if path not in listed)]


def remove(host: Host, path: str) -> None:
    host.remove_with_drafts(path)
    folder = posixpath.dirname(path)
    if folder == BOOT_DIR or folder.endswith(".service.d"):
        host.remove_empty_dir(folder)
