"""The cluster that the slices make up: which nodes it should have, and each of them as its slice saw it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ...module_utils._base.text import natural_key
from .._base.errors import UserError
from .._inspect.discovery.pools import assign_pools
from .._model import waivers
from .._model.evidence import acceptance
from .._model.evidence.failures import Testimony
from .._model.history import History
from .._model.run import Node, Run
from .._options.typed import Options
from .._recheck.baseline import is_afresh, note_sources
from .._recheck.earlier import Earlier
from .._recheck.machines import machine_in, require_known_names, require_same_addresses
from .._recheck.results import NodeResult, StoredReport
from .._report import vendor_archive
from .._store import variables
from .slices import blaming


@dataclass
class MergedCluster:
    run: Run  # its nodes have a result, and those that it has not selected are missing
    names: list[str]  # both kinds, in the report's order
    slices: list[StoredReport]
    results: dict[str, NodeResult]
    superseded: dict[str, list[Testimony]]  # each node's older results in other slices
    is_size_known: bool
    not_in_inventory: list[str]


def join(given: Run, slices: list[StoredReport], results: dict[str, NodeResult]) -> MergedCluster:
    """Join the slices. `given` has the inventory's nodes, or only localhost, with the merge's own variables."""
    listed = dict.fromkeys(name for it in slices for name in it.statuses)
    inventory = {name: node for name, node in given.nodes.items() if name != "localhost" or name in listed}
    declared = given.options.node_count
    is_whole = bool(inventory) and len(inventory) >= (declared or 0)
    _require_same_cluster(slices, inventory, is_whole)
    names = list(inventory) if is_whole else sorted({*inventory, *listed}, key=natural_key)
    count = _node_count(declared, slices, len(names), is_whole)
    kept = {name: results[name] for name in names if name in results}
    if not kept:
        raise UserError("Nothing was merged: no part has a result for a node of the inventory.")
    superseded = {
        name: [it for it in result.others if it.checked_at < result.checked_at] for name, result in kept.items()
    }
    as_given = {name: given.nodes.get(name, next(iter(given.nodes.values()))) for name in kept}
    _add_own_folder(given, kept, as_given)
    slices = list(dict.fromkeys([*slices, *(result.source for result in kept.values())]))
    nodes = _restored(given, kept, as_given, slices, count)
    run = replace(given, nodes=nodes, not_selected=[name for name in names if name not in kept])
    run.check_mode = all(result.source.report["run"]["check_mode"] for result in kept.values())
    run.benchmarks_asked = set.intersection(*(set(result.record["asked"]) for result in kept.values()))
    assign_pools(run.accelerator_nodes)
    # Under --limit, a slice lists the rest of its inventory.
    has_listing = any(len(it.addresses) < len(it.statuses) == len(names) for it in slices)
    strangers = [name for name in results if name not in kept]
    return MergedCluster(run, names, slices, kept, superseded, bool(is_whole or count or has_listing), strangers)


def _require_same_cluster(slices: list[StoredReport], inventory: dict[str, Node], is_whole: bool) -> None:
    for source in slices:
        # For a merge, an inventory may be a list of names without addresses.
        known = [inventory[name] for name in source.addresses if name in inventory]
        with blaming(source.name):
            if is_whole:
                require_known_names(source.statuses, inventory)
            require_same_addresses(source.addresses, (it for it in known if it.connection_address != it.name))


def _node_count(declared: int | None, slices: list[StoredReport], named: int, has_inventory: bool) -> int | None:
    if declared:
        if declared < named:
            raise UserError(f"Nothing was merged: readiness_node_count is {declared}, but there are {named} nodes.")
        return declared
    claims = {it.report["node_count"]: it.name for it in slices if it.report["node_count"]}
    if not claims:
        return None
    if has_inventory:
        return max(named, *claims)
    if len(claims) > 1 or max(claims) < named:
        said = ", ".join(f"{count} in {name}" for count, name in claims.items())
        raise UserError(
            f"Nothing was merged: the parts name {named} nodes, and the cluster's size is {said}. "
            "If they are of one cluster, give its inventory or readiness_node_count."
        )
    return max(claims)


def _add_own_folder(run: Run, results: dict[str, NodeResult], as_given: dict[str, Node]) -> None:
    """Add what the report folder knows of these nodes, so that an old slice cannot clear what was found since.

    The folder never stands in for a slice that is missing.
    """
    history = run.state(History)
    nodes = {name: Node(name, as_given[name].options, result.record["address"]) for name, result in results.items()}
    earlier = Earlier(nodes, {name: machine_in(result.record) for name, result in results.items()})
    history.is_afresh = is_afresh(run)
    if not history.is_afresh:
        earlier.read_folder(run.options.report_dir, nodes)
    for name, given in results.items():
        known = [it for it in (earlier.results.get(name), earlier.replaced.get(name)) if it]
        later = max(known, key=lambda it: it.checked_at, default=None)
        if later and _outdates(later, given):
            results[name] = later
            earlier.replaced.pop(name, None)
        for other in (it for it in (given, *known) if it is not results[name]):
            results[name].take_in(other)
    note_sources(history, earlier)


def _outdates(later: NodeResult, given: NodeResult) -> bool:
    """Whether a later result replaces a slice's: the node has had other parts fitted since, or was unproven."""
    has_other_parts = "parts" in later.record and machine_in(later.record) != machine_in(given.record)
    is_unproven = any(finding["status"] == "unknown" for finding in later.record["findings"])
    return later.checked_at > given.checked_at and (has_other_parts or is_unproven)


def _restored(
    run: Run,
    results: dict[str, NodeResult],
    as_given: dict[str, Node],
    slices: list[StoredReport],
    node_count: int | None,
) -> dict[str, Node]:
    nodes = {}
    shared: dict[tuple[StoredReport, int | None, int], Options] = {}
    for name, result in results.items():
        record, now = result.record, as_given[name].options
        key = result.source, record.get("variables"), id(now)
        with blaming(result.source.name):
            if key not in shared:
                shared[key] = replace(_options(run, result, now), node_count=node_count)
            node = nodes[name] = Node(name, shared[key], record["address"])
            node.stage_findings = result.restore(node)
        record["findings"] = []  # frees their memory
        node.start(vendor_archive.Sources(is_merged=True, earlier=_archive(name, result, slices)))
    acceptance.bind_to_earlier({node: node.stage_findings for node in nodes.values()})
    for node in nodes.values():
        node.stage_findings = [waivers.apply(node.waivers, finding) for finding in node.stage_findings]
    return nodes


def _archive(name: str, result: NodeResult, slices: list[StoredReport]) -> Path | None:
    """The node's vendor archive, from any report with this result. A re-check repeats a result, but not its archive."""
    same = {it.run_id for it in result.others if it.checked_at == result.checked_at}
    sources = [result.source, *(it for it in slices if it.report["run"]["id"] in same)]
    return next(filter(Path.is_file, (vendor_archive.path_in(it.folder, name) for it in sources)), None)


def _options(run: Run, result: NodeResult, now: Options) -> Options:
    """The variables of the node's own run, which it is judged by. The merge can only add waivers, and name its pool."""
    then = variables.restored(result.source.report, result.record, variables.KEPT, run.catalogue.waivable)
    waivers = [*then.waivers, *(waiver for waiver in now.waivers if waiver not in then.waivers)]
    return replace(variables.with_kept(now, then), waivers=waivers, pool=now.pool or then.pool)
