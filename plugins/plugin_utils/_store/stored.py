"""Reads a report.json back, for a re-check or a merge."""

from __future__ import annotations

import json
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...module_utils._facts import NodeFacts
from .._base import clock
from .._base.deserialize import load
from .._base.errors import UserError
from .._base.node_ranges import compress
from .._model import measurements
from .._model.evidence.rule import GOOD
from .._model.finding import Finding, LoadTest, Remedy
from .._model.networks import Networks
from .._model.run import Node
from . import deltas, schema, upgrade


class UnusableReport(Exception):
    """The message continues a sentence that starts with the file's name."""


@contextmanager
def blaming(start: str) -> Iterator[None]:
    """Tells the user of an unusable report, in a sentence whose `start` ends with the file's name."""
    try:
        yield
    except UnusableReport as error:
        raise UserError(f"{start} {error}.") from None


def read(path: Path) -> dict[str, Any]:
    try:
        # From bytes, json finds the encoding itself, and takes a byte order mark.
        report = json.loads(path.read_bytes(), parse_constant=_refuse_constant)
    except OSError as error:
        raise UnusableReport(f"cannot be read ({error.strerror}). Give the report.json of an earlier run") from None
    except (ValueError, RecursionError) as error:
        raise UnusableReport(f"is damaged, or is no JSON: {error}") from None
    if not isinstance(report, dict) or "schema_version" not in report:
        raise UnusableReport("is no report.json: it has no schema_version")
    version = report["schema_version"]
    if isinstance(version, float):  # It has passed through a tool that knows one kind of number.
        report.update(json.loads(json.dumps(report), parse_float=_whole_if_it_can_be))
    if isinstance(version, (int, float)) and version > schema.VERSION:
        raise UnusableReport(
            f"has schema_version {version}, which is newer than the {schema.VERSION} that this release reads. "
            "Update the collection"
        )
    try:
        schema.validate(report)
    except schema.SchemaError as error:
        raise UnusableReport(f"is damaged: {error}") from None
    for name, record in report["nodes"].items():
        if (record["status"] in GOOD or record["pool"]) and not (has_result(record) and "facts" in record):
            raise UnusableReport(f"is damaged: {name} has no facts, or no checked_at")
    for suspect in report["suspects"]:
        suspect["seen_on"] = _day(suspect["seen_on"])
    upgrade.complete(report)
    return report


def _day(text: str) -> str:
    try:
        return clock.from_iso_8601(text).date().isoformat()
    except ValueError as cause:
        raise UnusableReport(f"is damaged: a suspect's seen_on, {json.dumps(text)[:40]}, {cause}") from None


def _whole_if_it_can_be(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds the number {name}")


def has_result(record: Mapping[str, Any]) -> bool:
    return record["checked_at"] is not None


# Some nodes may have been added, removed or moved since a report. Most of them may not.
def require_known_names(names: Collection[str], inventory: Container[str]) -> None:
    strangers = [name for name in names if name not in inventory]
    if 2 * len(strangers) >= len(names):
        raise UnusableReport(
            f"is of another cluster: the inventory does not have its nodes {compress(strangers) or 'at all'}"
        )


def require_same_addresses(addresses: Mapping[str, str | None], nodes: Iterable[Node]) -> None:
    now = {node.name: node.connection_address for node in nodes if node.name in addresses}
    moved = [name for name in now if addresses[name] != now[name]]
    if 2 * len(moved) > len(now):
        example = f"{addresses[moved[0]]} for {now[moved[0]]}"
        raise UnusableReport(f"is of another cluster: {compress(moved)} had other addresses, such as {example}")


def require_same_place(records: Mapping[str, Mapping[str, Any]], inventory: Mapping[str, Node]) -> None:
    known = {name: record for name, record in records.items() if name in inventory}
    require_same_addresses({name: record["address"] for name, record in known.items()}, inventory.values())
    simulated = (name for name, record in known.items() if not record["is_live"])
    live_now = [name for name in simulated if inventory[name].options.root == "/"]
    if live_now:
        raise UnusableReport(f"is of another cluster: in it, {compress(live_now)} were not live machines")


def restore(node: Node, record: Mapping[str, Any], records: Mapping[str, Any]) -> None:
    """What the node was made of and what it measured. `records` must have the one that its facts are like."""
    if "facts" not in record:
        return
    try:
        model = record["facts_like"]
        facts = record["facts"] if model is None else deltas.restore(records[model]["facts"], record["facts"])
        node.inspected, node.networks = load(NodeFacts, facts), load(Networks, record["networks"])
        node.measurements = load(measurements.Measurements, record["measurements"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UnusableReport(f"is damaged: the facts of {node.name} are incomplete ({error})") from None
    node.pool = record["pool"]


def finding(stored: Mapping[str, Any]) -> Finding:
    """Without its waiver, since only today's waivers count."""
    kind, test = stored["remedy_kind"], stored.get("test")
    return Finding(
        **{key: stored[key] for key in ("check", "status", "component", "observed", "expected", "source")},
        remedy=Remedy(kind, (stored["remedy"] or "").partition(": ")[2]) if kind else None,
        test=LoadTest(test["name"], test["effort"], test["nodes"]) if test else None,
        seen_at=stored.get("seen_at"),
    )
