"""A round of collective runs, all at once on separate nodes.

A stage calls `request`, its role includes the role `launcher`, and the next stage calls `take_results`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from ....module_utils._benchmarks.collective.benchmark import CollectiveReport
from ....module_utils._benchmarks.collective.image import LOAD_S
from ..._base.deserialize import load
from ..._model.calls import Call
from ..._model.run import Node, Run
from ..load_test import send_load
from . import choice
from .group import Group
from .requests import LaunchRequest, LaunchResult

_READ = partial(load, CollectiveReport)
IMAGE = Call("collective_benchmark", _READ, "collective_image")
HEADS = Call("collective_benchmark", _READ, "collective_heads")
MEMBERS = Call("collective_benchmark", _READ, "collective_members")
START = Call("collective_benchmark", _READ, "collective_start")
COLLECT = Call("collective_benchmark", _READ, "collective_collect")
RELEASE = Call("collective_benchmark", _READ, "collective_release")

_SLACK_S = 120
_CALL_S = 3  # one module call over SSH
_CALLS_PER_SESSION = 4
_SET_UP_S = 600


@dataclass
class _Round:
    number: int = 0
    groups: list[Group] = field(default_factory=list)


@dataclass
class _Images:
    loaded: set[str | None] = field(default_factory=set)  # on one node


def request(run: Run, requests: Sequence[LaunchRequest]) -> None:
    current = run.start(_Round(run.state(_Round).number + 1))
    # With fewer forks than nodes, the first wait while the controller gets round to the last.
    turn_s = _CALL_S * math.ceil(sum(len(one.nodes) for one in requests) / run.forks)
    for one in requests:
        nodes = [run.nodes[name] for name in one.nodes]
        timeout_s = nodes[0].options.launcher_timeout_s or one.timeout_s + turn_s
        lifetime_s = timeout_s + one.duration_s + min(timeout_s, _SLACK_S) + _CALLS_PER_SESSION * turn_s
        current.groups.append(Group(one, nodes, f"{run.id}-{current.number}", timeout_s, lifetime_s))


def take_results(run: Run) -> list[LaunchResult]:
    """In the order of the requests."""
    for group in groups_of(run):
        was_detached = any(COLLECT.key() in node.replies for node in group.nodes)
        for node in group.nodes:
            _note(group, node, START, has_run=not was_detached)
            _note(group, node, COLLECT, has_run=True)
            _note(group, node, RELEASE, has_run=True)
    ended, run.state(_Round).groups = groups_of(run), []
    return [group.result() for group in ended]


def groups_of(run: Run) -> list[Group]:
    return run.state(_Round).groups


def send_images(run: Run) -> bool:
    """Images come before any session opens, since loading one can outlast a session. True if any is loaded."""
    any_sent = False
    for group in _unspoilt(run):
        for node in group.nodes:
            image = choice.image_of(node, group.launcher)
            if image and image not in node.state(_Images).loaded:
                _send(run, group, [node], IMAGE, "image_loaded", 2 * LOAD_S)
                any_sent = True
    return any_sent


def send_heads(run: Run) -> None:
    """A head goes first where the others need its key."""
    for group in groups_of(run):
        for node in group.nodes:
            if _note(group, node, IMAGE) and node.name in group.prepared:
                del group.prepared[node.name]  # It has the image, but no session yet.
                node.state(_Images).loaded.add(choice.image_of(node, group.launcher))
    for group in _unspoilt(run):
        _send(run, group, group.nodes[:1] if group.uses_ssh else [], HEADS, "prepared", _SET_UP_S)


def send_members(run: Run) -> None:
    for group in groups_of(run):
        _note(group, group.head, HEADS)
    for group in _unspoilt(run):
        members = [node for node in group.nodes if node.name not in group.prepared and not group.is_alone]
        _send(run, group, members, MEMBERS, "prepared", _SET_UP_S)


def send_runs(run: Run) -> None:
    """Send the runs and the end of every open session."""
    for group in groups_of(run):
        for node in group.nodes:
            _note(group, node, MEMBERS)
    unspoilt = _unspoilt(run)
    # Waiting in the call itself saves a second one, but needs a fork for each and a connection that lasts.
    # A borrowed node is called only after the others have answered.
    has_forks = sum(len(group.runners) for group in unspoilt) <= run.forks and not run.borrowed
    detach = not has_forks or any(group.request.duration_s for group in unspoilt)
    for group in groups_of(run):
        group.is_started = not group.faults
        runners = group.runners if group.is_started else []
        wait_s = group.timeout_s + group.request.duration_s + _SET_UP_S
        if detach:
            _send(run, group, runners, START, "started", _SET_UP_S)
            _send(run, group, runners, COLLECT, "collected", wait_s)
        else:
            _send(run, group, runners, START, "measured", wait_s)
        running = set(runners)
        others = [node for node in group.nodes if node.name in group.prepared and node not in running]
        _send(run, group, others, RELEASE, "stopped", _SET_UP_S)


def _unspoilt(run: Run) -> list[Group]:
    return [group for group in groups_of(run) if not group.faults]


def _send(
    run: Run, group: Group, nodes: Iterable[Node], call: Call[CollectiveReport], state: str, takes_s: float
) -> None:
    for node in nodes:
        send_load(run, node, call, group.arguments(node, state), takes_s)


def _note(group: Group, node: Node, call: Call[CollectiveReport], has_run: bool = False) -> bool:
    answer = node.receive(call)
    if answer:
        group.note(node, answer, has_run)
    return answer is not None
