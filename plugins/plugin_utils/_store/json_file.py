"""report.json on disk: a line for each finding, so that grep and diff work on it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._model.report_types import Report

NAME = "report.json"
_LEVELS_WITH_LINES = 4  # the report, its nodes, one node, its findings


def write(document: Report, folder: Path) -> None:
    """Later runs read it, so a run that is killed must not leave half of it."""
    draft = folder / f".{NAME}.draft"
    with draft.open("w", encoding="ascii") as file:
        file.writelines(_pieces(document, 0))
        file.write("\n")
    draft.replace(folder / NAME)


def _pieces(value: Any, level: int) -> Iterator[str]:
    is_mapping = isinstance(value, dict)
    is_table = isinstance(value, list) and value and isinstance(value[0], dict)
    if level == _LEVELS_WITH_LINES or not (is_table or (is_mapping and value)):
        yield json.dumps(value)
        return
    entries = ((f"{json.dumps(key)}: ", value[key]) for key in value) if is_mapping else (("", row) for row in value)
    yield "{" if is_mapping else "["
    for position, (label, item) in enumerate(entries):
        yield f"{',' if position else ''}\n{' ' * (level + 1)}{label}"
        yield from _pieces(item, level + 1)
    yield f"\n{' ' * level}{'}' if is_mapping else ']'}"
