"""Finds stages, checks and vendors by where they are, so that adding one means adding a file."""

from __future__ import annotations

import importlib
from functools import cache
from pathlib import Path
from types import ModuleType

_FOLDER = Path(__file__).parent


def import_relative(name: str) -> ModuleType:
    return importlib.import_module(f".{name}", __package__)


@cache
def import_matching(pattern: str) -> list[ModuleType]:
    paths = sorted(path.relative_to(_FOLDER) for path in _FOLDER.glob(pattern) if path.stem != "__init__")
    return [import_relative(".".join(path.with_suffix("").parts)) for path in paths]


def import_everything() -> None:
    """Any file may declare checks."""
    import_matching("**/*.py")
