"""Rules for the variables of the diagnosis that go beyond their types."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from ...module_utils._logs.catalog.shipped import SHIPPED
from ...module_utils._logs.collect import LogRequest, check_request
from ...module_utils._logs.signature import parse_signatures
from ...module_utils._logs.stamps import parse_moment
from .._base import clock
from .._base.errors import UserError
from .durations import seconds_in
from .typed import Options


def module_options(options: Options) -> dict[str, Any]:
    """The options of `job_logs` that say what to read, checked against each other."""
    values: dict[str, Any] = {
        "since": options.log_since,
        "until": options.log_until,
        "slurm_job_id": options.log_slurm_job_id,
        "max_events": options.log_max_events,
        "scan_timeout_s": options.log_scan_timeout_s,
    }
    with _told_as("No node was touched"):
        check_request(LogRequest(**values))
    return values


def _option(value: Any, name: str) -> Any:
    option = name.removeprefix("readiness_log_")
    with _told_as(name):
        value = _moment(value) if option in ("since", "until") else value
        check_request(LogRequest(**{option: value}))
    return value


def _moment(text: str) -> str:
    """Respells a time or an age as a node reads it. An age stays an age, since the node's clock counts."""
    with suppress(ValueError):
        parse_moment(text, 0)
        return text
    with suppress(ValueError):
        return clock.from_iso_8601(text).isoformat()
    try:
        age_s = math.ceil(seconds_in(re.sub(r"(?i)\s+ago$", "", text)))
    except ValueError as cause:
        if re.match(r"\d+\s*[a-zA-Z]|\d+[.,]\d+\s*[a-zA-Z]", text):
            raise ValueError(f"'{text}' is not a time, and as an age it {cause}") from None
        return text
    return f"{age_s}s" if age_s < 10**6 else f"{math.ceil(age_s / 60)}m"


def _paths(paths: list[str], _name: str) -> list[str]:
    """Makes relative paths start at the working directory, which is what copied logs need."""
    return [path if path.startswith(("/", "~")) else os.path.abspath(path) for path in paths]


def _signatures(files: list[str], name: str) -> list[dict[str, Any]]:
    """The checked entries of these files. Of two with one id, the later file's counts."""
    entries: list[dict[str, Any]] = []
    known = SHIPPED
    for file in files:
        with _told_as(f"{name}: {file}"):
            added = _read(Path(file).expanduser())
            known = parse_signatures(added, known)
        entries = [*(entry for entry in entries if all(entry["id"] != new["id"] for new in added)), *added]
    return entries


class _TextLoader(yaml.BaseLoader):
    """Reads every value as text, so that `no` and `0x15` stay what was typed, and refuses a repeated key."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError(f"the entry at line {node.start_mark.line + 1} has a key twice; is a '- ' missing?")
        return mapping


def _read(path: Path) -> list[Any]:
    try:
        documents = list(yaml.load_all(path.read_bytes(), _TextLoader))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"is not plain text at byte {error.position}; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} is not YAML: {error.problem}. Indent with spaces, and quote text") from None
    entries: list[Any] = []
    for document in filter(None, documents):
        listed = document.get("signatures", [document]) if isinstance(document, dict) else document
        entries += listed if isinstance(listed, list) else [listed]
    if not entries:
        raise ValueError("holds no signature")
    return entries


@contextmanager
def _told_as(subject: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"{subject}: {error}.") from None


REFINEMENTS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("log_since", "log_until", "log_slurm_job_id", "log_max_events", "log_scan_timeout_s"), _option),
    "log_paths": _paths,
    "log_signatures": _signatures,
}
