"""The node's record of original values, and of the files that each setting added."""

from __future__ import annotations

import hashlib
import json
import posixpath
from dataclasses import asdict, dataclass, field
from typing import Any, Mapping, Sequence

from .._base.errors import SettingError
from .._base.host import Host
from .._base.paths import BOOT_DIR, LIMITS_FILE, RECORD, STATE_DIR, UNIT, UNIT_LINK, drop_in
from . import boot

VERSION = 1
# The unit comes last, so that a removal that is killed leaves the sign that values were changed.
_OUR_FILES = (LIMITS_FILE, drop_in("*"), f"{BOOT_DIR}/*.sh", UNIT)


@dataclass
class RecordedSetting:
    original: dict[str, Any] = field(default_factory=dict)  # by target, as first found
    files: dict[str, str] = field(default_factory=dict)  # the digest of each file's content, by path


@dataclass
class Record:
    settings: dict[str, RecordedSetting] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)  # those that were made for the files


def digest(content: str) -> str:
    return hashlib.sha256(content.strip().encode()).hexdigest()


def load(host: Host) -> Record:
    """The record, which is empty on a node that was never changed. Raises SettingError if it cannot be trusted."""
    if not host.exists(RECORD):
        if host.glob(f"{BOOT_DIR}/*.sh"):
            raise _damaged(f"it is missing, although {BOOT_DIR} shows that settings were applied")
        return Record()
    text = host.read(RECORD)
    if text is None:
        raise SettingError(f"the record of original values, {RECORD}, cannot be read; that needs root")
    try:
        stored = json.loads(text)
    except ValueError as error:
        raise _damaged(f"it is not JSON: {error}") from error
    return _decode(stored)


def originals(host: Host, name: str) -> dict[str, Any]:
    return load(host).settings.get(name, RecordedSetting()).original


def recorded_settings(host: Host) -> dict[str, RecordedSetting]:
    """The entries, or none if the record has gone. Raises SettingError if it is there and cannot be trusted."""
    return load(host).settings if host.exists(RECORD) else {}


def unlisted_files(host: Host) -> list[str]:
    """Files of ours, known by their names, that the record does not list because it was lost."""
    listed = {path for entry in recorded_settings(host).values() for path in entry.files}
    link = [UNIT_LINK] if boot.is_enabled(host) and UNIT not in listed else []
    # We write no link in these places. One that is there masks a unit, and is the site's.
    files = [path for pattern in _OUR_FILES for path in host.glob(pattern) if not host.read_link(path)]
    return [*link, *(path for path in files if path not in listed)]


def remember(host: Host, name: str, original: Mapping[str, Any], files: Mapping[str, str] | None = None) -> None:
    """Store what a setting is about to replace, and the files (by path) that it is about to add.

    Call this before the change. An original value that is already stored stays as it is.
    """
    record = load(host)
    before = asdict(record)
    entry = record.settings.setdefault(name, RecordedSetting())
    entry.original = {**original, **entry.original}
    for path, content in (files or {}).items():
        entry.files[path] = digest(content)
        record.folders = sorted({*record.folders, *_missing_folders(host, path)})
    if asdict(record) != before:
        _save(host, record)


def forget_files(host: Host, name: str, paths: Sequence[str]) -> None:
    """Drop files that a setting no longer needs, once they have been removed."""
    if paths:
        record = load(host)
        entry = record.settings[name]
        entry.files = {path: value for path, value in entry.files.items() if path not in paths}
        _save(host, record)


def forget(host: Host, name: str) -> None:
    """Drop a setting that has been restored. The record goes with the last one."""
    record = load(host)
    if record.settings.pop(name, None) is None:
        return
    if record.settings:
        _save(host, record)
        return
    for folder in reversed(record.folders):
        host.remove_empty_dir(folder)
    host.remove_with_drafts(RECORD)
    host.remove_empty_dir(STATE_DIR)


def _missing_folders(host: Host, path: str) -> list[str]:
    folder = posixpath.dirname(path)
    return [] if host.exists(folder) else [*_missing_folders(host, folder), folder]


def _save(host: Host, record: Record) -> None:
    try:
        host.make_dirs(STATE_DIR)
        host.write_file(RECORD, json.dumps({"version": VERSION, **asdict(record)}, indent=1) + "\n", 0o600)
    except OSError as error:
        host.remove_empty_dir(STATE_DIR)
        raise SettingError(f"cannot write the record of original values, {RECORD}: {error.strerror}") from error


def _decode(stored: Any) -> Record:
    version = stored.get("version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise _damaged("it has no version")
    if version != VERSION:
        raise SettingError(f"{RECORD} has version {version}, not {VERSION}; use the release that wrote it")
    settings, folders = stored.get("settings"), stored.get("folders")
    if not isinstance(settings, dict) or not isinstance(folders, list) or not _are_paths(folders):
        raise _damaged("its settings or folders are missing")
    return Record({name: _decode_entry(name, entry) for name, entry in settings.items()}, folders)


def _decode_entry(name: str, stored: Any) -> RecordedSetting:
    fields = [stored.get(key) for key in ("original", "files")] if isinstance(stored, dict) else [None]
    if not all(isinstance(value, dict) for value in fields) or not _are_paths(list(stored["files"])):
        raise _damaged(f"the entry for {name} is incomplete")
    return RecordedSetting(stored["original"], stored["files"])


def _are_paths(values: list[Any]) -> bool:
    return all(isinstance(value, str) and value.startswith("/") for value in values)


def _damaged(why: str) -> SettingError:
    return SettingError(
        f"the record of original values, {RECORD}, is damaged ({why}). Put back a good copy, or give up the "
        "originals: with that file gone, cluster_restore removes the rest by its marks, and a reboot resets the values"
    )
