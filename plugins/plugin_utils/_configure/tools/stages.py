"""Stages of the role `tools`."""

from __future__ import annotations

import platform
from collections.abc import Iterator

from ..._base.errors import UserError
from ..._base.lines import join_lines
from ..._base.node_ranges import compress
from ..._engine.leases import RELEASE, send_release
from ..._engine.progress import Totals, size
from ..._inspect.inspection import absorb_facts, ask_for_facts
from ..._model.calls import Answered, Failed
from ..._model.run import Decision, Node, Run
from . import calls, choice, packages
from .planning import Placement, choose_sources, get_archives, obstacle_of_contact, on_course
from .sources import Source, cache_of


def begin(run: Run) -> Decision:
    for node in run.nodes.values():
        node.start(Placement())
    if not _only_builds(run):
        ask_for_facts(run.nodes.values(), foreseen="no_python")
    return Decision()


def survey(run: Run) -> Decision:
    if not _only_builds(run):
        absorb_facts(run)
        for node in run.nodes.values():
            node.state(Placement).problem = obstacle_of_contact(node)
            if not node.state(Placement).problem:
                calls.send_survey(run, node)
    return Decision()


def choose(run: Run) -> Decision:
    if _only_builds(run):
        sources = {_named_source(run)}
    else:
        choose_sources(run)
        sources = {it.source for it in on_course(run).values() if it.source and not it.is_in_place}
    builds = [it.build for it in sources if it.build and it.needs_building and not run.check_mode]
    lines = (f"Building the toolkit {it.name}: about {size(it.archive_mb * 1e6)} to download" for it in builds)
    return Decision(join_lines(sorted(lines)))


def build(run: Run) -> Decision:
    if _only_builds(run):
        run.summary = Decision(join_lines(_built(run, _named_source(run))))
        return Decision()
    get_archives(run)
    placements = on_course(run)
    is_needed = {node: not (it.is_in_place and it.survey and it.survey.is_adopted) for node, it in placements.items()}
    # A node that has its toolkit may share the folder with one that is to get another.
    may_clash = any(is_needed.values()) and len({it.identity for it in placements.values()}) > 1
    for node in placements:
        if not run.check_mode and (is_needed[node] or (may_clash and not node.busy)):
            calls.send_claim(run, node)
    return Decision()


def place(run: Run) -> Decision:
    fillers = [filler for nodes in _by_folder(run) if (filler := _assign(nodes))]
    jobs = [(node, it.archive, it.survey) for node in fillers if (it := node.state(Placement)).archive and it.survey]
    totals = Totals(id=run.id, title="Toolkit", bytes=sum(archive.bytes for _, archive, _ in jobs), nodes=len(jobs))
    for node, archive, its_survey in jobs:
        calls.send_place(run, node, archive, its_survey.login, totals)
    message = f"Placing the toolkit on {compress(node.name for node in fillers)}: {size(totals['bytes'])} in all"
    return Decision(message if jobs else "", {"at_once": run.options.max_parallel or 0})


def _by_folder(run: Run) -> list[list[Node]]:
    folders: dict[tuple[str, ...], list[Node]] = {}
    for node, placement in on_course(run).items():
        answer = node.receive(calls.CLAIM)
        if isinstance(answer, Failed):
            placement.problem = answer.reply.trouble
        elif isinstance(answer, Answered):
            placement.has_claimed = True
            folders.setdefault((node.options.tools_dir, *answer.value.get("first", [node.name])), []).append(node)
    return list(folders.values())


def _assign(nodes: list[Node]) -> Node | None:
    """The one that is to fill the folder that these nodes share."""
    lacking = [node for node in nodes if not node.state(Placement).is_in_place]
    clash = len({node.state(Placement).identity for node in nodes}) > 1
    for node in nodes:
        placement = node.state(Placement)
        placement.is_shared, placement.filler = len(nodes) > 1, lacking[0].name if lacking and not clash else None
        if clash and node in lacking:
            placement.problem = (
                f"{compress(it.name for it in nodes)} share {node.options.tools_dir} but need different toolkits; "
                "give each pool a readiness_tools_dir of its own, or all one readiness_tools_variant"
            )
    return lacking[0] if lacking and not clash else None


def adopt(run: Run) -> Decision:
    answers = {name: node.receive(calls.PLACE) for name, node in run.nodes.items()}
    for node in (node for node in run.nodes.values() if node.state(Placement).has_claimed):
        placement = node.state(Placement)
        answer = answers.get(placement.filler or "")
        if isinstance(answer, Failed):
            where = "" if placement.filler == node.name else f"{placement.filler} was to fill the shared folder: "
            placement.problem = f"{where}{answer.reply.trouble}"
            if node.options.tools_url and placement.archive and "on the node, not" in placement.problem:
                placement.problem += (
                    f". readiness_tools_url must serve {placement.archive.path}; "
                    "to place another archive from there, give its readiness_tools_checksum"
                )
        if not placement.problem:
            calls.send_adopt(run, node, placement.identity, placement.is_shared)
        elif not (isinstance(answer, Failed) and answer.is_gone and placement.filler == node.name):
            calls.send_discard(run, node)
    return Decision()


def inspect_again(run: Run) -> Decision:
    """Those that had no Python can be inspected now."""
    for node in run.nodes.values():
        answer, placement = node.receive(calls.ADOPT), node.state(Placement)
        if isinstance(answer, Failed):
            placement.problem = placement.problem or answer.reply.trouble
    ask_for_facts(node for node in on_course(run) if node.inspected is None and not run.check_mode)
    return Decision()


def install_packages(run: Run) -> Decision:
    """Also on a node that no toolkit fits: it may well have benchmarks of its own."""
    if not _only_builds(run):
        absorb_facts(run)
    for node in run.nodes.values():
        placement = node.state(Placement)
        if node.has_accelerator and node.facts.is_privileged and not node.is_absent:
            packages.send_install(run, node)
        elif node.contact and node.contact.failure and not (placement.problem or placement.is_left_alone):
            trouble = f"it has the toolkit, but could not be inspected with it: {node.contact.trouble}"
            placement.problem = None if run.check_mode else trouble
    return Decision()


def release(run: Run) -> Decision:
    for node in run.nodes.values():
        placement, outcome = node.state(Placement), packages.receive(run, node)
        if outcome:
            placement.packages, placement.package_problem = outcome.done, outcome.problem
        if node.has_lease:
            send_release(run, node)
    return Decision()


def judge(run: Run) -> Decision:
    if run.summary:
        return Decision(values={"failed_nodes": [], "verdict": "built"})
    outcomes: dict[str, list[str]] = {}
    for node in run.nodes.values():
        node.receive(RELEASE)
        outcomes.setdefault("; ".join(filter(None, _outcome(run, node))), []).append(node.name)
    placements = {name: node.state(Placement) for name, node in run.nodes.items()}
    meant = [name for name, it in placements.items() if not it.is_left_alone]
    failed = [name for name in meant if placements[name].problem or placements[name].package_problem]
    if not meant:
        headline, failed = "NOT EQUIPPED: no node has an accelerator", list(run.nodes)
    elif failed:
        headline = f"NOT EQUIPPED: {len(failed)} of {len(meant)} nodes"
    else:
        headline = f"{'WOULD EQUIP' if run.check_mode else 'EQUIPPED'}: {len(meant)} of {len(meant)} nodes"
    lines = [headline, *(f"  {compress(names)}: {text}" for text, names in outcomes.items())]
    run.summary = Decision(join_lines([*lines, *([] if failed or run.check_mode else ["Next: cluster_ready.yml"])]))
    return Decision(values={"failed_nodes": failed, "verdict": "not_equipped" if failed else "equipped"})


def _outcome(run: Run, node: Node) -> Iterator[str | None]:
    it = node.state(Placement)
    if it.is_left_alone:
        yield "left alone, since it has no accelerator"
    elif it.problem:
        yield it.problem
    elif it.is_in_place:
        yield f"already has {it.label} in {node.options.tools_dir}"
    else:
        verb = "replace the old one with" if it.survey and it.survey.is_occupied else "place"
        done = f"would {verb}" if run.check_mode else verb.replace("place", "placed")
        yield f"{done} {it.label} in {'the shared ' * it.is_shared}{node.options.tools_dir}"
        if run.check_mode and node.inspected is None:
            yield "what packages it lacks is known only once it has a Python"
    yield from (it.packages, it.package_problem)


def _only_builds(run: Run) -> bool:
    return run.options.tools_build_only or not run.has_inventory


def _named_source(run: Run) -> Source:
    variant, architecture = run.options.tools_variant, run.options.tools_architecture or platform.machine()
    named = choice.named(variant, architecture)
    is_meant_for_nodes = (run.options.tools_archive or run.options.tools_url) and not run.options.tools_build_only
    if named and not is_meant_for_nodes:
        return Source(cache_of(run.options), named)
    variants = ", ".join(it.variant for it in choice.BUILDS if it.architecture == architecture) or "none"
    to_build = (
        f"To build a toolkit without nodes, set readiness_tools_variant; for {architecture} there are: {variants}."
    )
    to_place = "No host is in the inventory. Copy inventory.example to a file named inventory, or give one with -i."
    raise UserError(*([] if run.has_inventory else [to_place]), *([] if is_meant_for_nodes else [to_build]))


def _built(run: Run, source: Source) -> Iterator[str]:
    label = Placement(source=source).label
    if run.check_mode:
        yield f"WOULD BUILD {label}; no node was contacted"
        return
    archive = source.archive()
    yield f"BUILT {label} for {archive.architecture}; no node was contacted"
    yield f"  {archive.path}"
    yield f"  {size(archive.bytes)}, and {size(archive.unpacked_bytes)} unpacked; SHA-256 {archive.checksum}"
    yield "Carry it over with its .sha256 file, and name it in readiness_tools_archive."
