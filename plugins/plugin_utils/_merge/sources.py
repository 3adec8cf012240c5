"""Finds the reports that `readiness_merge_paths` means."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from .._base.errors import UserError
from .._store import json_file


def on_controller(entries: Iterable[str]) -> dict[Path, str]:
    """Each file once, with the name to show for it."""
    found: dict[Path, str] = {}
    for entry in map(os.path.expanduser, entries):
        matches = [entry] if os.path.lexists(entry) else sorted(glob.glob(entry, recursive=True))
        files = [file.resolve() for match in matches for file in _reports_at(Path(match))]
        if not files:
            raise UserError(f"Nothing was merged: readiness_merge_paths has {entry}, where there is no report.")
        found.update({file: str(file) for file in files})
    return found


def _reports_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / json_file.NAME).exists():
        return [path / json_file.NAME]
    # Reports that were gathered by hand have other names. A diagnosis shares the folder of the reports.
    renamed = [file for file in path.glob("*.json") if file.name != "diagnosis.json"]
    return sorted([*path.glob(f"*/{json_file.NAME}"), *renamed])


def fetched(host: str, mirror: Path) -> dict[Path, str]:
    """Ansible's `fetch` puts a folder for the play's host above each path."""
    files = sorted(mirror.rglob(json_file.NAME))
    if not files:
        raise UserError(f"Nothing was merged: {host} has no {json_file.NAME} in readiness_merge_paths.")
    return {file: f"{host}:{Path(*file.relative_to(mirror).parts[1:])}" for file in files}
