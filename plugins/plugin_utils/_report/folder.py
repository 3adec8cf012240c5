"""The folder that a run writes: a new one each time, with `latest` linking to the last one finished."""

from __future__ import annotations

import datetime
import os
import secrets
import tempfile
from pathlib import Path

from .._errors import UserError


def checked_parent(report_dir: str) -> Path:
    """Create the report folder's parent now, so that a run of an hour cannot end with nowhere to write."""
    parent = Path(report_dir).expanduser().absolute()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=parent).close()
    except OSError as error:
        raise UserError(
            f"No node was touched: readiness_report_dir {parent} is not writable ({error.strerror})."
        ) from None
    if (parent / "latest").exists() and not (parent / "latest").is_symlink():
        raise UserError(f"No node was touched: {parent / 'latest'} must be a link or absent. Move it away.")
    return parent


def create(report_dir: str, started_at: datetime.datetime) -> Path:
    """The slices of a job start in the same second on different machines, and are copied to the same place."""
    folder = checked_parent(report_dir) / f"{started_at:%Y-%m-%dT%H%M%SZ}-{secrets.token_hex(4)}"
    folder.mkdir()
    return folder


def mark_latest(folder: Path) -> None:
    draft = folder.with_name(f".latest-{folder.name}")
    draft.symlink_to(folder.name)
    os.replace(draft, folder.with_name("latest"))
