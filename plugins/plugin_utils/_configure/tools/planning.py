"""From each node's survey to the archive that it is to get, or to why it gets none. No node is changed here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ....module_utils._probes.toolkit import CPU
from ..._base.errors import UserError
from ..._model.calls import Answered, Failed
from ..._model.run import Node, Run
from . import building, calls, choice
from .archive import Archive
from .sources import Source, cache_of, given_source
from .survey import NodeSurvey, read_survey


@dataclass
class Placement:
    """One node's progress."""

    survey: NodeSurvey | None = None
    source: Source | None = None
    archive: Archive | None = None
    problem: str | None = None
    is_left_alone: bool = False  # for want of an accelerator
    has_claimed: bool = False
    filler: str | None = None  # the node that fills its folder
    is_shared: bool = False
    packages: str = ""  # what was installed
    package_problem: str | None = None

    @property
    def identity(self) -> str:
        return (self.archive.identity if self.archive else self.source and self.source.identity) or ""

    @property
    def is_in_place(self) -> bool:
        return self.survey is not None and self.identity in self.survey.placed

    @property
    def label(self) -> str:
        origin = self.archive or self.source
        build = origin.build if origin else None
        if build is None:
            return "the site's toolkit"
        return f"the toolkit {build.variant} (PyTorch {build.torch}{f', NCCL {build.nccl}' if build.nccl else ''})"


def on_course(run: Run) -> dict[Node, Placement]:
    placements = {node: node.state(Placement) for node in run.nodes.values()}
    return {node: it for node, it in placements.items() if it.source and not it.problem}


def obstacle_of_contact(node: Node) -> str | None:
    """A node needs no Python, but must answer and give root."""
    contact = node.contact
    if contact is None or node.is_absent:
        return "the play has left it out"
    if contact.failure not in (None, "no_python"):
        return f"could not be inspected: {contact.trouble}"
    return f"placing the toolkit needs root: {contact.root_refusal}" if contact.root_refusal else None


def choose_sources(run: Run) -> None:
    pools: dict[object, dict[Node, NodeSurvey]] = {}
    for node in run.nodes.values():
        if survey := _take_survey(node):
            pools.setdefault((_pool_of(node, survey), node.options.tools_variant), {})[node] = survey
    for surveys in pools.values():
        _choose_for_pool(surveys)


def _pool_of(node: Node, survey: NodeSurvey) -> tuple[str | None, ...]:
    """Inspection never joins other chips in a pool unless told to, and a node without Python has no pool yet."""
    return node.options.pool or survey.machine.chip, survey.machine.vendor, survey.machine.architecture


def _take_survey(node: Node) -> NodeSurvey | None:
    placement, answer = node.state(Placement), node.receive(calls.SURVEY)
    if isinstance(answer, Failed):
        placement.problem = answer.reply.trouble
    if isinstance(answer, Answered):
        try:
            placement.survey = read_survey(node, answer.value)
        except (KeyError, ValueError):
            placement.problem = "its shell did not describe it; the node needs GNU coreutils"
    if placement.survey and not placement.survey.machine.vendor and node.options.tools_variant != CPU:
        placement.is_left_alone = True
        return None
    return placement.survey


def _choose_for_pool(surveys: dict[Node, NodeSurvey]) -> None:
    """A node that is busy counts too, so that its pool does not change toolkit when it is free."""
    variant = next(iter(surveys)).options.tools_variant
    placed = [it for it in choice.BUILDS for survey in surveys.values() if building.identity(it) in survey.placed]
    build = choice.for_pool(variant, [survey.machine for survey in surveys.values()], placed)
    for node, survey in surveys.items():
        placement = node.state(Placement)
        try:
            placement.source = given_source(node.options)
        except UserError as error:
            placement.problem = str(error)
            continue
        if placement.source is None and (build is None or choice.misfit(build, survey.machine)):
            placement.problem = choice.why_none_fits(variant, survey.machine, build)
            continue
        placement.source = placement.source or Source(cache_of(node.options), build)
        placement.problem = survey.obstacle
        if placement.source.build and not placement.is_in_place:
            sizes = (10**6 * placement.source.build.archive_mb, 10**6 * placement.source.build.unpacked_mb)
            placement.problem = placement.problem or _busy(survey) or survey.lack_of_room(*sizes)


def get_archives(run: Run) -> None:
    """Under --check nothing is built or downloaded."""
    wanting: dict[Source, list[Node]] = {}
    for node, placement in on_course(run).items():
        source = placement.source
        if source and (source.path or not (placement.is_in_place or run.check_mode)):
            wanting.setdefault(source, []).append(node)
    for source, nodes in wanting.items():
        try:
            _give(source.archive(), nodes)
        except UserError as error:
            for node in nodes:
                node.state(Placement).problem = str(error)
    for placement in on_course(run).values():
        if placement.survey and not (placement.is_in_place and placement.survey.is_adopted):
            placement.problem = _busy(placement.survey)
    _refuse_mixed_pools(on_course(run))


def _refuse_mixed_pools(placements: dict[Node, Placement]) -> None:
    pools: dict[object, list[Node]] = {}
    for node, placement in placements.items():
        if placement.survey and placement.survey.machine.vendor:
            pools.setdefault(_pool_of(node, placement.survey), []).append(node)
    for nodes in (nodes for nodes in pools.values() if len({placements[it].identity for it in nodes}) > 1):
        for node in nodes:
            placements[node].problem = (
                "the nodes of its pool are given different toolkits, whose ranks could not meet; give them the same "
                "readiness_tools_variant and readiness_tools_archive, or different names in readiness_pool"
            )


def _give(archive: Archive, nodes: Iterable[Node]) -> None:
    for placement in (node.state(Placement) for node in nodes):
        placement.archive, survey = archive, placement.survey
        if survey and (misfit := choice.archive_misfit(archive, survey.machine)):
            placement.problem = f"{archive.path.name} {misfit}"
        elif survey and not placement.is_in_place:
            placement.problem = survey.lack_of_room(archive.bytes, archive.unpacked_bytes, archive.entries)


def _busy(survey: NodeSurvey) -> str | None:
    return f"busy: {survey.busy}" if survey.busy else None
