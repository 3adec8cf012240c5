"""Stages of the role `drain`: read the schedulers, plan for all nodes at once, and only then change anything."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ...module_utils._settings.slurm_nodes import SlurmNode
from .._base.deserialize import load
from .._base.errors import UserError
from .._base.lines import join_lines
from .._base.node_ranges import compress
from .._kubernetes.api import ApiNode, Kubectl, KubernetesError
from .._model.calls import Answered, Call
from .._model.cluster_size import unlisted_nodes
from .._model.history import History
from .._model.report_types import SchedulerName
from .._model.run import Decision, Node, Run
from . import kubernetes, latest, planning, slurm, summary
from .latest import NodeVerdict
from .planning import DrainStep

SCONTROL = Call("internal_slurm", dict)

_MOST_TRIES_IN_VAIN = 3
_KUBECTLS_AT_ONCE = 8


@dataclass
class _Draining:
    report: str = ""
    verdicts: dict[str, NodeVerdict] = field(default_factory=dict)
    schedulers: set[SchedulerName] = field(default_factory=set)
    in_slurm: dict[str, SlurmNode] = field(default_factory=dict)
    in_kubernetes: dict[str, ApiNode] = field(default_factory=dict)
    marked: set[tuple[SchedulerName, str]] = field(default_factory=set)  # also nodes that the report lacks
    askers: dict[str, str] = field(default_factory=dict)  # for each node in Slurm, the one whose scontrol lists it
    asked: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    steps: list[DrainStep] | None = None  # None until both schedulers have been read
    unsent: dict[str, list[DrainStep]] = field(default_factory=dict)  # Slurm's, by asker
    troubles: list[str] = field(default_factory=list)
    published: list[str] = field(default_factory=list)


def begin(run: Run) -> Decision:
    state = run.start(_Draining())
    state.report, state.verdicts = latest.read(run, _inventory(run))
    found = {name for it in state.verdicts.values() if it.known_as for name in it.known_as["schedulers"]}
    state.schedulers = set(run.options.drain_schedulers) or found
    if not state.schedulers:
        raise UserError(
            "Nothing was changed: the latest report has found neither slurmd nor a kubelet on any node. "
            "If there is a scheduler, name it in readiness_drain_schedulers."
        )
    if "kubernetes" in state.schedulers:
        _read_kubernetes(run, state)
    return _read_slurm(run, state)


def go_on(run: Run) -> Decision:
    state = run.state(_Draining)
    asker = state.asked[-1]
    answer = _node(run, asker).receive(SCONTROL)
    result, reason = (answer.value, "") if isinstance(answer, Answered) else ({}, answer.reason if answer else "")
    if state.steps is not None:
        for step in state.unsent.pop(asker):
            step.problem = result["problems"].get(step.seat.name) if "problems" in result else reason or "no answer"
        return _tell_slurm(run, state)
    unmatched = (it for it in state.verdicts.values() if it.name not in state.in_slurm)
    taken = {node.name for node in state.in_slurm.values()}
    listed = [load(SlurmNode, it) for it in result.get("nodes", ()) if it["name"] not in taken]
    found = slurm.match(unmatched, listed)
    state.marked.update(("slurm", it.name) for it in listed if slurm.seat_of(it).mark)
    state.in_slurm.update(found)
    state.askers.update(dict.fromkeys(found, asker))
    if not found:
        state.refusals.append(f"on {asker}, {reason or 'scontrol lists none of these nodes'}")
    return _read_slurm(run, state)


def _inventory(run: Run) -> dict[str, Node]:
    return {**run.state(History).inventory, **run.nodes}


def _node(run: Run, name: str) -> Node:
    """One that --limit leaves out can still run scontrol for the others."""
    return run.nodes.get(name) or run.borrowed.setdefault(name, run.state(History).inventory[name])


def _belongs_to(verdict: NodeVerdict, scheduler: SchedulerName) -> bool:
    return verdict.known_as is not None and scheduler in verdict.known_as["schedulers"]


def _read_kubernetes(run: Run, state: _Draining) -> None:
    by_cluster: dict[Kubectl, list[NodeVerdict]] = {}
    for name, node in _inventory(run).items():
        if name in state.verdicts:
            by_cluster.setdefault(Kubectl.of(node.options), []).append(state.verdicts[name])
    for kubectl, verdicts in by_cluster.items():
        if len(by_cluster) == 1 or any(_belongs_to(it, "kubernetes") for it in verdicts):
            try:
                listed = kubectl.nodes()
            except KubernetesError as error:
                raise UserError(f"Nothing was changed, since Kubernetes cannot be asked: {error}") from None
            found = kubernetes.match(verdicts, listed)
            state.marked.update(("kubernetes", it.name) for it in listed if kubernetes.seat_of(it).mark)
            if not found:
                raise UserError("Nothing was changed: the cluster of the kubeconfig has none of these machines.")
            state.in_kubernetes.update(found)


def _read_slurm(run: Run, state: _Draining) -> Decision:
    """Ask a node that no answer has listed yet, since an inventory may span several of Slurm's clusters."""
    done = {*state.in_slurm, *state.asked}
    unlisted = [it for it in state.verdicts.values() if it.name not in done]
    able = [it for it in unlisted if it.status != "unreachable" and (_belongs_to(it, "slurm") or not state.in_slurm)]
    if "slurm" in state.schedulers and able and len(state.refusals) < _MOST_TRIES_IN_VAIN:
        asker = max(able, key=lambda it: (_belongs_to(it, "slurm"), not it.failed)).name
        return _send(run, state, asker, [])
    if "slurm" in state.schedulers and not state.in_slurm:
        why = "; ".join(state.refusals) or "no node can be reached"
        raise UserError(f"Nothing was changed, since Slurm cannot be asked: {why}")
    return _plan(run, state)


def _send(run: Run, state: _Draining, asker: str, steps: list[DrainStep]) -> Decision:
    node = _node(run, asker)
    takes_s = node.options.probe_timeout * (2 + len(steps))
    node.send(SCONTROL, {"updates": slurm.updates(steps, state.in_slurm)}, takes_s, check_mode=run.check_mode)
    state.asked.append(asker)
    return Decision(values={"node": asker})


def _plan(run: Run, state: _Draining) -> Decision:
    seats = [(name, slurm.seat_of(node)) for name, node in state.in_slurm.items()]
    seats += [(name, kubernetes.seat_of(node)) for name, node in state.in_kubernetes.items()]
    selected = (planning.step_for(state.verdicts[name], seat) for name, seat in seats if name in run.nodes)
    steps = state.steps = list(filter(None, selected))
    marked = [name for name, seat in seats if seat.mark]
    unreported = len(_inventory(run)) + unlisted_nodes(run) - len(state.verdicts)
    if unreported:  # Otherwise the rest are nodes of another inventory.
        marked += [name for _scheduler, name in state.marked - {(seat.scheduler, seat.name) for _node, seat in seats}]
    if excess := list(planning.over_the_cap(state.verdicts, unreported, marked, steps, run.options.drain_cap_percent)):
        advice = "If so many have really failed, raise readiness_drain_cap_percent. --limit can return single nodes."
        said = ["", "STOPPED: nothing was changed, since too many nodes would be out of service.", *excess, advice]
        run.summary = Decision(join_lines([*said, "", *summary.lines(steps, True)]), error="Above the cap.")
        return Decision(values={"artifacts": summary.artifacts("stopped", [])})
    state.troubles += _not_found(run, state)
    _tell_kubernetes(run, state, steps)
    for step in steps:
        if step.is_change and step.seat.scheduler == "slurm" and not run.check_mode:
            state.unsent.setdefault(state.askers[step.node], []).append(step)
    return _tell_slurm(run, state)


def _not_found(run: Run, state: _Draining) -> Iterator[str]:
    """A failed node that stays in service for that reason must not go unnoticed."""
    places = {"slurm": set(state.in_slurm), "kubernetes": set(state.in_kubernetes)}
    lost = [
        it.name
        for it in state.verdicts.values()
        if it.failed and it.name in run.nodes
        if any(_belongs_to(it, name) and it.name not in places[name] for name in state.schedulers)
        or not (it.known_as or any(it.name in place for place in places.values()))
    ]
    if lost:
        yield f"Could not drain {compress(lost)}: no single node of the scheduler is known to be that machine."
        yield from (f"Slurm could not be asked {refusal}" for refusal in state.refusals)


def _outside(run: Run, state: _Draining) -> Iterator[str]:
    verdicts = [it for it in state.verdicts.values() if it.name in run.nodes]
    unseated = (
        it for it in verdicts if it.failed and it.name not in state.in_slurm and it.name not in state.in_kubernetes
    )
    if names := [it.name for it in unseated if it.known_as and state.schedulers.isdisjoint(it.known_as["schedulers"])]:
        yield f"Left alone: {compress(names)}: it has failed, but is in none of these schedulers"
    if names := [it.name for it in verdicts if it.is_for_other_work]:
        yield f"Left alone: {compress(names)}: no run has seen an accelerator in it"


def _tell_kubernetes(run: Run, state: _Draining, steps: list[DrainStep]) -> None:
    def carry_out(step: DrainStep) -> None:
        try:
            kubernetes.carry_out(Kubectl.of(run.nodes[step.node].options), step)
        except KubernetesError as error:
            step.problem = str(error)

    def publish(name: str) -> str | None:
        try:
            kubernetes.publish(Kubectl.of(run.nodes[name].options), state.in_kubernetes[name].name, news[name])
        except KubernetesError as error:
            return str(error)
        return None

    selected = (name for name in state.in_kubernetes if name in run.nodes)
    news = {
        name: it for name in selected if (it := kubernetes.news_for(state.verdicts[name], state.in_kubernetes[name]))
    }
    problems: dict[str, str | None] = {}
    if not run.check_mode:
        with ThreadPoolExecutor(_KUBECTLS_AT_ONCE) as pool:
            list(pool.map(carry_out, (it for it in steps if it.is_change and it.seat.scheduler == "kubernetes")))
            problems = {name: it for name, it in zip(news, pool.map(publish, news), strict=True) if it}
    state.published = [name for name in news if name not in problems]
    if problems:
        state.troubles.append(f"Could not publish the status of {compress(problems)}: {next(iter(problems.values()))}")


def _tell_slurm(run: Run, state: _Draining) -> Decision:
    for asker, steps in state.unsent.items():
        return _send(run, state, asker, steps)
    steps = state.steps or []
    has_trouble = bool(state.troubles) or any(step.problem for step in steps)
    published = f"{'Would publish' if run.check_mode else 'Published'} the status of {compress(state.published)}."
    said = [
        summary.headline(steps, run.check_mode, has_trouble),
        f"From the report {state.report}.",
        *summary.lines(steps, run.check_mode),
        *_outside(run, state),
        *[published] * bool(state.published),
        *state.troubles,
    ]
    run.summary = Decision(join_lines(["", *said]), error="Not all could be done." if has_trouble else None)
    verdict = "partly_updated" if has_trouble else "would_update" if run.check_mode else "updated"
    is_changed = bool(state.published) or any(step.is_change and not step.problem for step in steps)
    return Decision(values={"changed": is_changed, "artifacts": summary.artifacts(verdict, steps)})
