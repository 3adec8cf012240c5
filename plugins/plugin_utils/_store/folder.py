"""The folder that a run writes: a new one each time, with `latest` linking to the last one finished."""

from __future__ import annotations

import datetime
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import UserError
from . import json_file


@dataclass(frozen=True)
class Stored:
    folder: Path | None  # None if the report could be written nowhere
    problem: str = ""  # why it is not where it was asked for; this fails the run


def require_writable(report_dir: str) -> None:
    """Create the report folder's parent now, so that a run of an hour cannot end with nowhere to write."""
    parent = _absolute(report_dir)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=parent).close()
    except OSError as error:
        raise UserError(
            f"No node was touched: readiness_report_dir {parent} is not writable ({error.strerror})."
        ) from None
    if (parent / "latest").exists() and not (parent / "latest").is_symlink():
        raise UserError(f"No node was touched: {parent / 'latest'} must be a link or absent. Move it away.")


def store(report_dir: str, started_at: datetime.datetime, write: Callable[[Path], None]) -> Stored:
    """Have `write` fill a new folder. Nodes may have been changed by now, so no failure here may cost the verdict."""
    parent = _absolute(report_dir)
    try:
        folder = _filled(parent, started_at, write)
    except OSError as error:
        return _store_elsewhere(f"The report could not be written to {parent} ({error.strerror})", started_at, write)
    try:
        mark_latest(folder)
    except OSError as error:
        return Stored(folder, f"{parent / 'latest'} does not lead to this run's report ({error.strerror}).")
    return Stored(folder)


def create(report_dir: str | Path, started_at: datetime.datetime) -> Path:
    """Make a run's folder. Its name ends at random, since slices start in the same second and are copied together."""
    folder = _absolute(report_dir) / f"{name_for(started_at)}-{secrets.token_hex(4)}"
    folder.mkdir(parents=True)
    return folder


def name_for(started_at: datetime.datetime) -> str:
    """How the name of a run's folder begins."""
    return f"{started_at:%Y-%m-%dT%H%M%SZ}"


def mark_latest(folder: Path) -> None:
    draft = folder.with_name(f".latest-{folder.name}")
    draft.symlink_to(folder.name)
    try:
        os.replace(draft, folder.with_name("latest"))
    finally:
        draft.unlink(missing_ok=True)


def link_last_report(folder: Path) -> None:
    """Link the last report's files into a folder that has no report, since jobs read their hostfile in `latest`."""
    report = folder.with_name("latest").joinpath(json_file.NAME).resolve()
    for entry in report.parent.iterdir() if report.is_file() else ():
        (folder / entry.name).symlink_to(os.path.relpath(entry, folder.resolve()))


def _store_elsewhere(why: str, started_at: datetime.datetime, write: Callable[[Path], None]) -> Stored:
    try:
        folder = _filled(Path(tempfile.mkdtemp(prefix="gpu-cluster-readiness-")), started_at, write)
    except OSError as error:
        return Stored(None, f"{why}, nor to a temporary folder ({error.strerror}). It is lost.")
    return Stored(folder, f"{why}, where `latest` is out of date. It is in {folder}; move it to a lasting place.")


def _filled(parent: Path, started_at: datetime.datetime, write: Callable[[Path], None]) -> Path:
    folder = create(parent, started_at)
    try:
        write(folder)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)  # Half a report must not be merged or taken for a baseline.
        raise
    return folder


def _absolute(report_dir: str | Path) -> Path:
    return Path(report_dir).expanduser().absolute()
