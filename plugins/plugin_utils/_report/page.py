"""The Jinja environment of every HTML page. It escapes each value, so text from a node stays text."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable
from pathlib import Path

import jinja2


def page_environment(*folders: Path, **filters: Callable[..., object]) -> jinja2.Environment:
    """Finds templates in `folders`, and beside `page.html.j2`, which they extend."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters, sha256=_sha256)
    return environment


def _sha256(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
