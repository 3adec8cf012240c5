"""A run and its nodes: the state that stages read and add to."""

from __future__ import annotations

import datetime
import itertools
import secrets
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ...module_utils._base.process import TIMED_OUT
from ...module_utils._facts import NodeFacts
from .._base import clock
from .._base.packing import packs
from .._options.typed import Options
from . import waivers as _waivers
from .busy import IDLE, Busy, InKubernetes
from .cabling import Cabling
from .calls import Answer, Answered, Call, Declined, Failed, Reply, SentCall, Value
from .evidence import harmless, proofs
from .evidence.rule import Evidence, NodeStatus, Standing, standing_of
from .finding import Accepted, Finding, LoadTest, Waiver
from .measurements import Measurements, PoolMeasurements
from .networks import Networks
from .phases import Timing

if TYPE_CHECKING:
    from .catalogue import Catalogue

State = TypeVar("State")
_FEWEST_FIGURES = 3  # among which one can stand out


@dataclass
class Change:
    setting: str
    component: str | None
    before: Any
    after: Any


@dataclass
class Decision:
    """What a stage tells the play. `goes_on` is always among the values: by default, whether it sent any call."""

    message: str = ""  # printed, on one line unless it comes from `join_lines`
    values: dict[str, Any] = field(default_factory=dict)  # registered on every host, so keep it small
    error: str | None = None  # fails the task, after the run's state is saved
    takes_s: float = 0  # about how long the load that it has just planned will last


@dataclass(eq=False)
class _HasState:
    states: dict[type, Any] = field(default_factory=dict, kw_only=True)

    def state(self, kind: type[State]) -> State:
        """A stage's own progress, kept under its class. It starts as `kind()`."""
        return cast(State, self.states[kind] if kind in self.states else self.states.setdefault(kind, kind()))

    def start(self, state: State) -> State:
        """Replace the progress of this class."""
        self.states[type(state)] = state
        return state


@packs("inspected", "networks", "cabling", "inspection_findings", "stage_findings")
@dataclass(eq=False)
class Node(_HasState):
    name: str
    options: Options
    connection_address: str | None = None
    contact: Reply | None = None  # the latest inspection, without the facts
    inspected: NodeFacts | None = None
    networks: Networks = field(default_factory=Networks)
    cabling: Cabling = field(default_factory=Cabling)
    pool: str | None = None
    domain: str | None = None  # as its facts and the site's settings have it
    has_domain_peer: bool = False  # another node of its pool is in that domain
    busy: Busy | None = None
    in_kubernetes: InKubernetes | None = None  # None without a kubelet
    measurements: Measurements = field(default_factory=Measurements)  # of its rails, and the collectives within it
    inspection_findings: list[Finding] = field(default_factory=list)  # replaced whenever facts are judged
    stage_findings: list[Finding] = field(default_factory=list)
    pending_changes: list[Change] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    not_tested: dict[str, str] = field(default_factory=dict)  # what, and why not
    under_test: LoadTest | None = None  # the last one that it was loaded for, to which new findings belong
    is_set_aside: bool = False  # kept out of later load tests, whether or not it has failed
    accepted: list[Accepted] = field(default_factory=list)
    is_absent: bool = False  # the play has dropped it, or gives the current role to other hosts only
    has_lease: bool = False  # whether a module may have taken one for this run
    outbox: dict[str, SentCall] = field(default_factory=dict)  # like the replies, by `Call.key`
    replies: dict[str, Reply] = field(default_factory=dict)
    waivers: list[Waiver] = field(init=False)

    def __post_init__(self) -> None:
        self.waivers = _waivers.waivers_for(self.name, self.options.waivers)

    @property
    def facts(self) -> NodeFacts:
        """Only for a node that was inspected, such as any in `Run.accelerator_nodes`."""
        if self.inspected is None:
            raise LookupError(f"{self.name} has no facts")
        return self.inspected

    @property
    def has_accelerator(self) -> bool:
        return self.inspected is not None and self.inspected.gpu.vendor is not None

    @property
    def findings(self) -> list[Finding]:
        return self.inspection_findings + self.stage_findings

    @property
    def has_failed(self) -> bool:
        return any(finding.counts_as("fail") for finding in self.findings)

    @property
    def has_harmless_failure(self) -> bool:
        return any(it.counts_as("fail") and it.check in harmless.CHECKS for it in self.inspection_findings)

    @property
    def is_unfit_for_load(self) -> bool:
        """A failure that only came with the load is never harmless."""
        failures = (finding for finding in self.findings if finding.counts_as("fail"))
        return any(finding.test or finding.check not in harmless.CHECKS for finding in failures)

    @property
    def is_usable(self) -> bool:
        """Whether it may be changed or loaded: it has accelerators that answer, gives us root and is not busy."""
        if self.is_absent or not self.has_accelerator:
            return False
        if any(problem.kind == TIMED_OUT for problem in self.facts.gpu.problems):
            return False
        if any(finding.check == "node.unique" and finding.status == "fail" for finding in self.inspection_findings):
            return False  # it would be changed twice at once, or paired with itself
        has_root = self.facts.is_privileged and not (self.contact and self.contact.root_refusal)
        return bool(self.facts.gpu.devices) and has_root and not self.busy

    def add(self, *findings: Finding) -> None:
        for finding in findings:
            finding.test = finding.test or proofs.test_of(finding.check, self.under_test)
            self.stage_findings.append(_waivers.apply(self.waivers, finding))

    def standing(
        self, findings: Sequence[Finding], asked: Collection[str], age_hours: float, has_peer: bool
    ) -> Standing:
        max_age_hours = self.options.max_age_hours
        return standing_of(Evidence(findings, self._needed(has_peer), asked, age_hours, max_age_hours))

    def _needed(self, has_peer: bool) -> set[str]:
        applies = {
            proofs.COMPUTATION: True,
            proofs.NODE_COLLECTIVE: self.has_accelerator and len(self.facts.gpu.devices) > 1,
            proofs.RAILS: self.networks.has_testable_rails,
            proofs.DOMAIN_COLLECTIVE: self.has_domain_peer,
            proofs.RAILS_COLLECTIVE: self.has_domain_peer and bool(self.networks.rails),
            proofs.POOL_COLLECTIVE: has_peer,
        }
        return {test for test in applies if applies[test]}

    def send(
        self,
        call: Call[Any],
        args: dict[str, Any],
        takes_s: float,
        wave: int | None = None,
        check_mode: bool | None = None,
    ) -> None:
        """Have the role's task for `call` run its module on this node, which may take that long."""
        shared = {
            "root": self.options.root,
            "probe_timeout": self.options.probe_timeout,
            "tool_paths": self.options.tool_paths,
            "library_paths": self.options.library_paths,
        }
        self.outbox[call.key(wave)] = SentCall(
            module=call.module,
            args={**shared, **args},
            timeout_s=takes_s + call.transfer_s,
            root_optional=call.root_optional,
            foreseen=call.foreseen,
            check_mode=check_mode,
            python=self.contact.python if self.contact else None,
            tools_dir=self.options.tools_dir,
        )

    def receive(self, call: Call[Value], wave: int | None = None) -> Answer[Value] | None:
        """None if the call was not sent. A node that says it is busy stays so for the rest of the run."""
        reply = self.replies.pop(call.key(wave), None)
        if reply is None:
            return None
        answer = _read(call, reply)
        if not reply.result.get("busy"):
            return answer
        self.mark_busy(Busy("work", str(reply.result["busy"])))
        return Declined(str(reply.result["busy"]), answer.value if isinstance(answer, Answered) else None)

    def mark_busy(self, busy: Busy) -> None:
        if not self.busy:
            self.busy = busy
            self.inspection_findings = [*(it for it in self.inspection_findings if it.check != IDLE.id), busy.finding()]


@dataclass
class Run(_HasState):
    catalogue: Catalogue
    nodes: dict[str, Node]  # the selected ones, in inventory order
    not_selected: list[str] = field(default_factory=list)
    has_inventory: bool = True  # False where the play runs on Ansible's implicit localhost for want of one
    inventory_sources: list[str] = field(default_factory=list)
    check_mode: bool = False
    diff_mode: bool = False
    is_watch: bool = False  # it only reads, and expects the nodes to be at work
    tags: list[str] = field(default_factory=lambda: ["all"])
    skip_tags: list[str] = field(default_factory=list)
    forks: int = 5
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    started_at: datetime.datetime = field(default_factory=lambda: clock.now())
    benchmarks_asked: set[str] = field(default_factory=set)  # the tags of the benchmarks whose role ran
    measurements: dict[str, PoolMeasurements] = field(default_factory=lambda: defaultdict(PoolMeasurements))
    earlier_nodes: dict[str, Node] = field(default_factory=dict)  # not selected; as earlier reports have them
    borrowed: dict[str, Node] = field(default_factory=dict)  # not selected, but called through delegation
    # In a user's play, what its roles do. Otherwise the tags say so.
    chosen_settings: set[str] | None = None
    planned_tests: set[str] | None = None
    timing: Timing = field(default_factory=Timing)
    summary: Decision | None = None  # the last words, once there is a verdict

    def with_earlier_nodes(self) -> Run:
        """A view for comparing nodes, or listing their peers: in a re-check it has the rest of the fleet too."""
        not_selected = [name for name in self.not_selected if name not in self.earlier_nodes]
        rest = {name: node for name, node in self.earlier_nodes.items() if name not in self.nodes}
        return replace(self, nodes={**self.nodes, **rest}, not_selected=not_selected)

    def is_seen_now(self, node: Node) -> bool:
        """Rules get the view `with_earlier_nodes`, in which nodes from a report stand among the selected ones."""
        return self.earlier_nodes.get(node.name) is not node

    @property
    def options(self) -> Options:
        """For the variables that describe the whole run, which are the first node's."""
        return next(iter(self.nodes.values())).options

    @property
    def accelerator_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.has_accelerator]

    @property
    def pools(self) -> dict[str, list[Node]]:
        pools: dict[str, list[Node]] = {}
        for node in self.accelerator_nodes:
            pools.setdefault(node.pool or "", []).append(node)
        return pools

    def is_tag_selected(self, *tags: str) -> bool:
        """Whether this run includes a task with these tags."""
        return _overlap(self.tags, (*tags, "all", "tagged")) and not _overlap(self.skip_tags, (*tags, "all", "tagged"))

    def chooses(self, setting: str, phase: str) -> bool:
        return self.is_tag_selected(phase, setting) if self.chosen_settings is None else setting in self.chosen_settings

    def will_run(self, test: str) -> bool:
        """For the tag of a benchmark."""
        is_planned = (
            self.is_tag_selected("benchmark", test) if self.planned_tests is None else test in self.planned_tests
        )
        return is_planned and not self.check_mode

    def status(self, node: Node) -> NodeStatus:
        """Of a node of this run, as far as it has got."""
        return node.standing(node.findings, self.benchmarks_asked, 0, self.has_peer(node)).status

    def peer_figures(
        self, pool: str | None, kind: str, measured: Mapping[Node, list[float]], is_delay: bool = False
    ) -> list[float]:
        """Note this run's figures, and return them with the last known ones of the pool's other nodes.

        Otherwise a node that failed as slower than its pool would pass when it is checked alone.
        """
        return [figure for figures in self.peer_figures_by_node(pool, kind, measured, is_delay) for figure in figures]

    def peer_figures_by_node(
        self, pool: str | None, kind: str, measured: Mapping[Node, list[float]], is_delay: bool = False
    ) -> list[list[float]]:
        for node, figures in measured.items():
            node.measurements.figures[kind] = figures
        known = {it: it.measurements.figures[kind] for it in self.whole_pool(pool) if kind in it.measurements.figures}
        return _without_excuses(known, -1 if is_delay else 1)

    def whole_pool(self, pool: str | None) -> list[Node]:
        """Also the nodes that only earlier reports have."""
        return [node for node in self.with_earlier_nodes().nodes.values() if node.pool == pool]

    def hours_since(self, checked_at: str) -> float:
        return (self.started_at - clock.parsed(checked_at)).total_seconds() / 3600

    def has_peer(self, node: Node) -> bool:
        others = itertools.chain(self.nodes.values(), self.earlier_nodes.values())
        return node.pool is not None and any(it.pool == node.pool and it.name != node.name for it in others)


def spans_domains(nodes: Iterable[Node]) -> bool:
    return len({node.domain for node in nodes}) > 1


def _without_excuses(figures: Mapping[Node, list[float]], sign: int) -> list[list[float]]:
    """A node that is measured despite a failure may raise what is expected of the others, but not lower it."""
    sound = [figure for node, own in figures.items() if not node.has_harmless_failure for figure in own]
    usual = statistics.median(sound or [0])
    kept = [
        own
        for node, own in figures.items()
        if not (node.has_harmless_failure and sound and own and sign * statistics.median(own) < sign * usual)
    ]
    return kept if sum(map(len, kept)) >= _FEWEST_FIGURES else list(figures.values())


def _read(call: Call[Value], reply: Reply) -> Answered[Value] | Failed:
    if reply.failure:
        return Failed(reply.failure, reply.reason, reply)
    try:
        return Answered(call.read(reply.result), reply)
    except (KeyError, TypeError, ValueError) as error:
        return Failed("failed", f"the node's answer is not a result of {call.module} ({error})", reply)


def _overlap(some: Iterable[str], others: Iterable[str]) -> bool:
    return not set(some).isdisjoint(others)
