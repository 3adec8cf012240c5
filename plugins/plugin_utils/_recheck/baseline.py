"""Opens `readiness_baseline`, before any node is touched."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...module_utils._facts import NodeFacts
from .. import _measurements
from .._discovery.networks import Networks
from .._errors import UserError
from .._model import Node, Run
from .._node_ranges import compress
from .._records import load
from .._report import deltas, json_file, schema
from .._report.document import GOOD, SCHEMA_VERSION, Document
from . import state


class _Unusable(Exception):
    """The message continues a sentence that starts with the file's name."""


def open_baseline(run: Run, make_nodes: Callable[[list[str]], dict[str, Node]]) -> None:
    """`make_nodes` gives the named hosts with the variables that they have in the inventory now."""
    if run.variables["readiness_baseline"] is None:
        return
    path = Path(run.variables["readiness_baseline"]).expanduser().resolve()
    path = path / json_file.NAME if path.is_dir() else path
    try:
        report = _read(path)
        records = report["nodes"]
        inventory = [*run.nodes, *run.not_selected]
        nodes = make_nodes([name for name in inventory if name in records])
        _require_same_cluster(records, nodes)
        nodes = {name: node for name, node in nodes.items() if records[name]["status"] != "not_selected"}
        for name, node in nodes.items():
            _restore(node, records[name], records)
    except _Unusable as error:
        raise UserError(f"No node was touched: readiness_baseline {path} {error}.") from None
    for record in records.values():
        record.pop("facts", None)
    run.data[state.KEY] = state.Baseline(str(path), report, nodes)
    run.earlier_nodes = {
        name: node
        for name, node in nodes.items()
        if name not in run.nodes and records[name]["status"] in GOOD and node.has_accelerator
    }
    partner = run.variables["readiness_partner"]
    if partner and partner not in run.earlier_nodes:
        raise UserError(
            f"No node was touched: readiness_partner is {partner!r}; it must be a node that passed in the baseline "
            f"and that --limit leaves out. Those are: {compress(run.earlier_nodes) or 'none'}."
        )


def _read(path: Path) -> Document:
    try:
        # From bytes, json finds the encoding itself, and takes a byte order mark.
        report = json.loads(path.read_bytes(), parse_constant=_refuse_constant)
    except OSError as error:
        raise _Unusable(f"cannot be read ({error.strerror}). Give the report.json of an earlier run") from None
    except (ValueError, RecursionError) as error:
        raise _Unusable(f"is damaged, or is no JSON: {error}") from None
    if not isinstance(report, dict) or "schema_version" not in report:
        raise _Unusable("is no report.json: it has no schema_version")
    version = report["schema_version"]
    if isinstance(version, (int, float)) and version > SCHEMA_VERSION:
        raise _Unusable(
            f"has schema_version {version}, which is newer than the {SCHEMA_VERSION} that this release reads. "
            "Update the collection"
        )
    try:
        schema.validate(report)
    except schema.SchemaError as error:
        raise _Unusable(f"is damaged: {error}") from None
    return report


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds the number {name}")


def _require_same_cluster(records: dict[str, Any], known: dict[str, Node]) -> None:
    """Some nodes may have been added, removed or moved since. Most of them may not."""
    if 2 * len(known) <= len(records):
        strangers = compress(name for name in records if name not in known)
        raise _Unusable(f"is of another cluster: the inventory does not have its nodes {strangers or 'at all'}")
    checked = {name: node for name, node in known.items() if records[name]["status"] != "not_selected"}
    moved = [name for name, node in checked.items() if records[name]["address"] != node.connection_address]
    if 2 * len(moved) > len(checked):
        then, now = records[moved[0]]["address"], known[moved[0]].connection_address
        raise _Unusable(f"is of another cluster: {compress(moved)} had other addresses, such as {then} for {now}")
    simulated = [name for name in checked if not records[name]["is_live"]]
    live_now = [name for name in simulated if known[name].variables["readiness_root"] == "/"]
    if live_now:
        raise _Unusable(f"is of another cluster: in it, {compress(live_now)} were not live machines")


def _restore(node: Node, record: dict[str, Any], records: dict[str, Any]) -> None:
    if "facts" not in record:
        return
    try:
        model = record["facts_like"]
        facts = record["facts"] if model is None else deltas.restore(records[model]["facts"], record["facts"])
        node.inspected, node.networks = load(NodeFacts, facts), load(Networks, record["networks"])
        _measurements.restore(node, record["measurements"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _Unusable(f"is damaged: the facts of {node.name} are incomplete ({error})") from None
    node.pool = record["pool"]
