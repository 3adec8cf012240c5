"""Writes report.json, and reads one back if it follows meta/report.schema.json."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import fastjsonschema

from .._base import clock
from .._base.errors import UserError
from .._model.evidence.rule import GOOD
from .._model.report_types import SCHEMA_VERSION, NodeRecord, Report
from . import upgrade

NAME = "report.json"
SCHEMA_PATH = Path(__file__).parents[3] / "meta" / "report.schema.json"
_LEVELS_WITH_LINES = 4  # the report, its nodes, one node, its findings


class UnusableReport(Exception):
    """The message continues a sentence that starts with the file's name."""


@contextmanager
def blaming(start: str) -> Iterator[None]:
    """Tells the user of an unusable report, in a sentence whose `start` ends with the file's name."""
    try:
        yield
    except UnusableReport as error:
        raise UserError(f"{start} {error}.") from None


def write(document: Report, folder: Path) -> None:
    """Write it whole or not at all, since later runs read it. Each finding has a line, so that grep and diff work."""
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


def read(path: Path) -> Report:
    """The report as this release writes it, even if an earlier release wrote it or another tool has rewritten it."""
    try:
        report: Report = _validator()(_parsed(path))
    except fastjsonschema.JsonSchemaValueException as error:
        raise UnusableReport(f"is damaged: {_described(error)}") from None
    _respell_times(report)
    for name, record in report["nodes"].items():
        if (record["status"] in GOOD or record["pool"]) and not (record["checked_at"] and "facts" in record):
            raise UnusableReport(f"is damaged: {name} has no facts, or no checked_at")
    upgrade.complete(report)
    return report


def _parsed(path: Path) -> object:
    try:
        # From bytes, json finds the encoding itself, and takes a byte order mark.
        content = json.loads(path.read_bytes(), parse_constant=_refuse_constant)
    except OSError as error:
        raise UnusableReport(f"cannot be read ({error.strerror}). Give the report.json of an earlier run") from None
    except (ValueError, RecursionError) as error:
        raise UnusableReport(f"is damaged, or is no JSON: {error}") from None
    if not isinstance(content, dict) or "schema_version" not in content:
        raise UnusableReport("is no report.json: it has no schema_version")
    version = content["schema_version"]
    if isinstance(version, (int, float)) and version > SCHEMA_VERSION:
        raise UnusableReport(
            f"has schema_version {version}, which is newer than the {SCHEMA_VERSION} that this release reads. "
            "Update the collection"
        )
    if isinstance(version, float):  # It has passed through a tool that knows one kind of number.
        return json.loads(json.dumps(content), parse_float=_whole_if_it_can_be)
    return content


def _whole_if_it_can_be(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds the number {name}")


@cache
def _validator() -> Callable[[object], Report]:
    """The library implements draft 7, so the schema keeps to the keywords that mean the same there."""
    schema = json.loads(SCHEMA_PATH.read_text(encoding="utf-8"))
    del schema["$defs"]["time"]["pattern"]  # `_respell_times` takes every spelling
    validator: Callable[[object], Report] = fastjsonschema.compile(schema)
    return validator


def _described(error: fastjsonschema.JsonSchemaValueException) -> str:
    """The library's own message leaves out the value that is wrong."""
    name = error.name or ""
    where = name.partition(".")[2] or "the report"
    if error.rule == "required":
        return f"{where} has no {next(key for key in error.rule_definition if key not in error.value)}"
    return f"{where} is {json.dumps(error.value)[:40]}, and{error.message.removeprefix(name)}"


def _respell_times(report: Report) -> None:
    """Put each time back into our own spelling, in which times compare as text."""
    run = report["run"]
    run["started_at"] = _time(run["started_at"], "run.started_at")
    run["finished_at"] = _time(run["finished_at"], "run.finished_at")
    for merged in report["merge"]["parts"] if report["merge"] else ():
        merged["started_at"] = _time(merged["started_at"], "a started_at in merge.parts")
    for name, pool in report["pools"].items():
        for result in pool["collectives"]:
            result["checked_at"] = _time(result["checked_at"], f"a checked_at in pools.{name}.collectives")
    for name, record in report["nodes"].items():
        _respell_node_times(name, record)
    for subnet in report.get("subnets", ()):
        subnet["read_at"] = _time(subnet["read_at"], "a read_at in subnets")
        for finding in (it["finding"] for it in subnet["findings"] if "seen_at" in it["finding"]):
            finding["seen_at"] = _time(finding["seen_at"], "a seen_at in subnets")
    for suspect in report["suspects"]:
        suspect["seen_on"] = _day(suspect["seen_on"])


def _respell_node_times(name: str, record: NodeRecord) -> None:
    if record["checked_at"] is not None:
        record["checked_at"] = _time(record["checked_at"], f"nodes.{name}.checked_at")
    for finding in (it for it in record["findings"] if "seen_at" in it):
        finding["seen_at"] = _time(finding["seen_at"], f"a seen_at in nodes.{name}.findings")
    if known := record.get("known_as"):
        known["inspected_at"] = _time(known["inspected_at"], f"nodes.{name}.known_as.inspected_at")
    if ready := record.get("last_ready"):
        ready["at"] = _time(ready["at"], f"nodes.{name}.last_ready.at")
    if replaced_at := record.get("replaced_at"):
        record["replaced_at"] = _time(replaced_at, f"nodes.{name}.replaced_at")
    for failure in record.get("failures", ()):
        failure["since"] = _time(failure["since"], f"a since in nodes.{name}.failures")
        if failure["cleared_at"]:
            failure["cleared_at"] = _time(failure["cleared_at"], f"a cleared_at in nodes.{name}.failures")


def _time(text: str, where: str) -> str:
    try:
        return clock.written(clock.parsed(text))
    except ValueError as cause:
        raise UnusableReport(
            f'is damaged: {where} is {json.dumps(text)[:40]}, which {cause}; it must be like "2027-03-31T09:30:00Z"'
        ) from None


def _day(text: str) -> str:
    try:
        return clock.from_iso_8601(text).date().isoformat()
    except ValueError as cause:
        raise UnusableReport(f"is damaged: a suspect's seen_on, {json.dumps(text)[:40]}, {cause}") from None
