"""What the collection has changed on the node, and whether that will outlast a reboot."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._base import paths
from .._base.errors import SettingError
from .._base.host import Host
from .._probes import governor_rivals as rivals
from . import boot, clock_lock, record
from .firewall.facts import unrecorded_files
from .packages import record as packages_record


@dataclass
class SettingsFacts:
    # For each recorded setting, those of its files that are missing or were edited.
    stale_files: dict[str, list[str]] = field(default_factory=dict)
    record_problem: str | None = None
    has_own_folders: bool = False
    unrecorded_files: list[str] = field(default_factory=list)  # those with our mark that a lost record listed
    clock_locks: dict[str, str] = field(default_factory=dict)
    governor_rivals: list[rivals.Rival] = field(default_factory=list)
    has_slurmd_drop_in: bool = False
    added_packages: list[str] = field(default_factory=list)
    has_unfinished_packages: bool = False  # their installation was interrupted, or their record cannot be read


def probe(host: Host) -> SettingsFacts:
    facts = SettingsFacts(
        has_own_folders=host.exists(paths.STATE_DIR) or host.exists(paths.RUN_DIR),
        clock_locks=clock_lock.read_notes(host),
        governor_rivals=rivals.probe(host),
        has_slurmd_drop_in=host.exists(paths.SLURMD_DROP_IN),
    )
    try:
        facts.unrecorded_files = [*record.unlisted_files(host), *unrecorded_files(host)]
        facts.stale_files = {name: _stale_files(host, entry) for name, entry in record.load(host).settings.items()}
    except SettingError as error:
        facts.record_problem = str(error)
    try:
        added = packages_record.load(host)
        facts.added_packages = sorted({package.name for package in added.packages})
        facts.has_unfinished_packages = bool(added.unfinished_parts)
    except SettingError:
        facts.has_unfinished_packages = True  # The module says what is wrong with it.
    return facts


def _stale_files(host: Host, entry: record.RecordedSetting) -> list[str]:
    stale = [path for path, digest in entry.files.items() if record.digest(host.read(path) or "") != digest]
    return [*stale, paths.UNIT_LINK] if paths.UNIT in entry.files and not boot.is_enabled(host) else stale
