"""Gives a run its history: the reports in its own folder, and the one that `readiness_baseline` names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from .._base import clock
from .._base.node_ranges import compress
from .._fabric.mapping import as_earlier
from .._model import waivers
from .._model.cabling import Cabling
from .._model.cluster_size import unlisted_nodes
from .._model.evidence import acceptance, failures
from .._model.history import Baseline, History, Past
from .._model.report_types import NodeRecord
from .._model.run import Node, Run
from .._model.subnets import KnownSubnets, newest_of
from .._store import json_file
from .._store.records import subnets_in
from . import failed_order, partners, parts, results
from .earlier import Earlier, folders_in
from .machines import is_other_cluster, machine_of, require_known_names, require_same_place
from .results import NodeResult, records_of


def open_baseline(run: Run, make_nodes: Callable[[list[str]], dict[str, Node]]) -> None:
    """Check the baseline before any node is touched. `make_nodes` gives the named hosts with today's variables."""
    given, history = run.options.baseline, run.state(History)
    history.is_afresh = is_afresh(run)
    # Also while the folder is empty, since another run may write to it before this one does.
    nodes = history.inventory = {**_blank(run.nodes), **make_nodes(run.not_selected)}
    if given and not history.is_afresh:
        history.baseline = _checked_baseline(run, Path(given).expanduser().resolve(), nodes)


def is_afresh(run: Run) -> bool:
    return (run.options.baseline or "").lower() == "none"


def _blank(nodes: Mapping[str, Node]) -> dict[str, Node]:
    return {name: Node(name, node.options, node.connection_address) for name, node in nodes.items()}


def _checked_baseline(run: Run, path: Path, inventory: dict[str, Node]) -> Baseline:
    path = path / json_file.NAME if path.is_dir() else path
    with json_file.blaming(f"No node was touched: readiness_baseline {path}"):
        source, found = results.read(path, str(path))
        known = [name for name in source.statuses if name in inventory]
        # A slice may be given the report of the whole cluster.
        if not (unlisted_nodes(run) and 2 * len(known) > len(inventory)):
            require_known_names(source.statuses, inventory)
        require_same_place(records_of(found), inventory)
        nodes = _blank({name: node for name, node in run.nodes.items() if name in found})
        for name, node in nodes.items():
            found[name].restore_facts(node)
    about = source.report["run"]
    return Baseline(str(path), about["id"], about["finished_at"], source.statuses, nodes)


def learn(run: Run) -> None:
    """Read the earlier reports. It waits for the first inspection, since hardware tells which reports apply."""
    history = run.state(History)
    if history.inventory and history.folders is None:
        _read_reports(run, history)
        run.earlier_nodes = {
            name: past.node
            for name, past in history.past.items()
            if name not in run.nodes and past.node.has_accelerator
        }
        partners.require_named_partner(run)


def catch_up(run: Run) -> None:
    """Read the reports again if another run has written one since this run began, so that `latest` shows both."""
    history = run.state(History)
    if history.folders is not None and not set(history.folders).issuperset(folders_in(run.options.report_dir)):
        known = {name: past.failures for name, past in history.past.items()}
        _read_reports(run, history)
        for name, past in history.past.items():
            later = (it for it in past.failures if (it.seen_at or "") >= clock.written(run.started_at))
            past.newer = [it for it in later if it not in known.get(name, ())]


def _read_reports(run: Run, history: History) -> None:
    is_first_reading = history.folders is None
    inventory, history.folders = _blank(history.inventory), folders_in(run.options.report_dir)
    earlier = Earlier(inventory, {name: machine_of(node) for name, node in run.nodes.items() if node.inspected})
    if history.is_afresh:
        earlier.accounts_for = dict.fromkeys(folder.name for folder in history.folders)
    earlier.read_folder(run.options.report_dir, run.not_selected if history.is_afresh else inventory)
    if history.baseline and (is_first_reading or not _was_pruned(run, history.baseline)):
        _add_baseline(earlier, history.baseline)
    note_sources(history, earlier)
    for source in reversed(earlier.sources):
        history.collectives.update({pool: it["collectives"] for pool, it in source.report["pools"].items()})
    sources = () if history.is_afresh else earlier.sources
    run.state(KnownSubnets).earlier = newest_of(subnet for it in sources for subnet in subnets_in(it.report))
    history.past = {
        name: _past(inventory[name], earlier.results[name]) for name in inventory if name in earlier.results
    }
    _apply_todays_waivers(run, history)
    for name, past in history.past.items():
        if is_first_reading or name not in run.nodes:
            failed_order.hold_to(run.nodes.get(name, past.node), earlier.results[name], past.failures)


def _was_pruned(run: Run, baseline: Baseline) -> bool:
    """By a later run, under `readiness_keep_reports`. That run's report has taken over all that stood in it."""
    path = Path(baseline.path)
    return not path.exists() and path.parent.parent == Path(run.options.report_dir).expanduser().resolve()


def note_sources(history: History, earlier: Earlier) -> None:
    history.suspects = parts.distinct([*earlier.suspects, *history.suspects])
    history.titles = {check: title for it in reversed(earlier.sources) for check, title in it.report["checks"].items()}
    history.accounts_for, history.ignored = earlier.accounts_for, earlier.ignored
    history.replaced = sorted(earlier.replaced.keys() - earlier.results.keys())


def _add_baseline(earlier: Earlier, baseline: Baseline) -> None:
    with json_file.blaming(f"No node was changed: readiness_baseline {baseline.path}"):
        source, found = results.read(Path(baseline.path), baseline.path)
        found = earlier.under_todays_names(found)
        if is_other_cluster(records_of(found), earlier.machines):
            raise json_file.UnusableReport(
                f"is of another cluster: {compress(found.keys() & earlier.machines.keys())} have other hardware now"
            )
    if baseline.run_id not in earlier.accounts_for.values():
        earlier.take(source, found, set(earlier.nodes))
        earlier.accounts_for[source.name] = baseline.run_id


def _past(node: Node, result: NodeResult) -> Past:
    with json_file.blaming(f"No node was changed: {result.source.name}"):
        findings, inspected = result.restore(node), node if "facts" in result.record else None
        if result.last_inspected:
            inspected = Node(node.name, node.options)
            result.last_inspected.restore_facts(inspected)
    record: NodeRecord = {**result.record, "facts": {}, "findings": []}
    waived = {(it["check"], it["component"]) for it in result.record["findings"] if it["waiver"]}
    return Past(node, record, result.checked_at, findings, [], result.counts, inspected, waived=waived)


def _apply_todays_waivers(run: Run, history: History) -> None:
    holders = {name: run.nodes.get(name, past.node) for name, past in history.past.items()}
    suspected = parts.as_findings(history.suspects)
    for name, past in history.past.items():
        holders[name].accepted = list(dict.fromkeys([*past.node.accepted, *holders[name].accepted]))
    acceptance.bind_to_earlier(
        {holders[name]: [*past.findings, *suspected.get(name, ())] for name, past in history.past.items()}
    )
    for name, past in history.past.items():
        past.findings = [waivers.apply(holders[name].waivers, finding) for finding in past.findings]
        past.failures = failures.dated(past.findings, past.checked_at)
        if name in run.nodes:
            past.warnings = [it for it in past.findings if it.is_problem and not it.is_against]
            past.findings = []
            now, then = holders[name].measurements, past.node.measurements
            now.figures, now.ballots = {**then.figures, **now.figures}, now.ballots or then.ballots
            if not holders[name].cabling.cables:
                holders[name].cabling = Cabling(as_earlier(past.node.cabling.cables), past.node.cabling.leaf_group)
