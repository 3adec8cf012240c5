"""Opens `readiness_baseline`, before any node is touched."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._cluster_size import unlisted_nodes
from .._errors import UserError
from .._model import Node, Run
from .._node_ranges import compress
from .._report import json_file, stored
from .._report.document import GOOD
from . import state


def open_baseline(run: Run, make_nodes: Callable[[list[str]], dict[str, Node]]) -> None:
    """`make_nodes` gives the named hosts with the variables that they have in the inventory now."""
    if run.variables["readiness_baseline"] is None:
        return
    path = Path(run.variables["readiness_baseline"]).expanduser().resolve()
    path = path / json_file.NAME if path.is_dir() else path
    try:
        report = stored.read(path)
        records = report["nodes"]
        inventory = [*run.nodes, *run.not_selected]
        nodes = make_nodes([name for name in inventory if name in records])
        _require_same_cluster(run, records, nodes)
        nodes = {name: node for name, node in nodes.items() if records[name]["status"] != "not_selected"}
        for name, node in nodes.items():
            stored.restore(node, records[name], records)
    except stored.Unusable as error:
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


def _require_same_cluster(run: Run, records: dict[str, Any], known: dict[str, Node]) -> None:
    inventory = [*run.nodes, *run.not_selected]
    # A slice may be given the report of the whole cluster.
    is_within = unlisted_nodes(run) and 2 * len(known) > len(inventory)
    if not is_within:
        stored.require_known_names(records, known)
    checked = {name: record for name, record in records.items() if name in known and stored.has_result(record)}
    stored.require_same_addresses({name: record["address"] for name, record in checked.items()}, known.values())
    simulated = [name for name, record in checked.items() if not record["is_live"]]
    live_now = [name for name in simulated if known[name].variables["readiness_root"] == "/"]
    if live_now:
        raise stored.Unusable(f"is of another cluster: in it, {compress(live_now)} were not live machines")
