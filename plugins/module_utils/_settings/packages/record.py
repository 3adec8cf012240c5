"""The node's record of the packages that we added."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field

from ..._base.errors import SettingError
from ..._base.host import Host
from ..._base.paths import PACKAGES_RECORD, STATE_DIR
from .parts import PARTS

VERSION = 1
_WORD = re.compile(r"\w[\w+.-]*")  # and so never an option or a pattern


@dataclass
class AddedPackage:
    name: str
    arch: str
    version: str
    had_configuration: bool = False  # files that an earlier installation had left, and that are not ours to purge
    is_automatic: bool = False  # as the manager marked it; whoever changes that wants it to stay

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.arch


@dataclass
class PackagesRecord:
    packages: list[AddedPackage] = field(default_factory=list)
    unfinished_parts: list[str] = field(default_factory=list)  # from just before a transaction until its end


def load(host: Host) -> PackagesRecord:
    """Empty on a node to which nothing was added. Raises SettingError if it cannot be trusted."""
    if not host.exists(PACKAGES_RECORD):
        return PackagesRecord()
    try:
        stored = json.loads(host.read(PACKAGES_RECORD) or "")
        if stored["version"] != VERSION:
            raise SettingError(
                f"{PACKAGES_RECORD} has version {stored['version']}, not {VERSION}; use the release that wrote it"
            )
        record = PackagesRecord([AddedPackage(**entry) for entry in stored["packages"]], stored["unfinished_parts"])
        words = [word for package in record.packages for word in package.key]
        if not words or not all(map(_WORD.fullmatch, words)) or not set(record.unfinished_parts) <= set(PARTS):
            raise ValueError(words)
    except (ValueError, KeyError, TypeError) as error:
        raise SettingError(
            f"the record of added packages, {PACKAGES_RECORD}, is damaged. Put back a good copy, or delete it, "
            "which leaves those packages installed"
        ) from error
    return record


def save(host: Host, record: PackagesRecord) -> None:
    """The file goes with its last package."""
    try:
        if record.packages:
            host.make_dirs(STATE_DIR)
            host.write_file(PACKAGES_RECORD, json.dumps({"version": VERSION, **asdict(record)}, indent=1) + "\n")
        else:
            host.remove_with_drafts(PACKAGES_RECORD)
    except OSError as error:
        raise SettingError(f"cannot write the record of added packages, {PACKAGES_RECORD}: {error.strerror}") from error
    finally:
        host.remove_empty_dir(STATE_DIR)
