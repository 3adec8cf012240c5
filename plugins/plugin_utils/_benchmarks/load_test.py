"""The rules that every test under load follows: who takes part, and what is recorded for those who cannot.

A stage gets its nodes from `begin`, sets each one's `under_test`, and starts work on it with `send_load`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .._engine.leases import guard_args, keep_load_off_nodes_in_service
from .._kubernetes import asking
from .._model.calls import Call, Reply
from .._model.cluster_size import unseen_nodes
from .._model.evidence.proofs import RESTARTED_DURING
from .._model.finding import Check, Finding, Remedy
from .._model.run import Node, Run
from .._model.standing import tests_to_repeat
from .profiles import profile_of

STAYS_UP = Check(
    "benchmark.stays_up",
    title="The node stays up under load",
    reads="the connection to the node",
    rule="Fails if the node stops answering or restarts during a benchmark. Its partners are tested again without it.",
    needs_load=True,
)
_GUARD_S = 60
_CRASHED = Remedy("reset", "read its console and BMC log for a crash or a power fault, then restart it.")


def begin(run: Run, tag: str | None = None, title: str | None = None) -> dict[str, list[Node]]:
    """Each pool's nodes that may be loaded: none under --check, and none that is busy, unfit or in service.

    `tag` makes the test's proofs due. With a `title`, the report says of the other nodes that they missed this test.
    """
    if run.check_mode:
        return {}
    run.benchmarks_asked.update([tag] if tag else [])
    # Again before each test, since somebody may have uncordoned a node in the meantime.
    asking.ask(run, (it for it in run.accelerator_nodes if takes_part(it) and not it.options.ignore_busy))
    keep_load_off_nodes_in_service(run)
    for node in run.accelerator_nodes:
        if title and not takes_part(node):
            node.not_tested[title] = why_left_out(node)
    return {pool: list(filter(takes_part, nodes)) for pool, nodes in run.pools.items()}


def why_left_out(node: Node) -> str:
    return "the node is busy" if node.busy else "the node did not pass an earlier step"


def send_load(
    run: Run,
    node: Node,
    call: Call[Any],
    args: dict[str, Any],
    takes_s: float,
    wave: int | None = None,
    guard_s: int = _GUARD_S,
) -> None:
    """The module takes the run's lease, and looks again whether the node is free, for which it has `guard_s`."""
    if run.check_mode or node.under_test is None:
        raise RuntimeError(f"{call.module} was sent under --check, or outside a test that health is read after")
    node.send(call, {**args, **guard_args(run, node)}, takes_s + guard_s, wave, check_mode=False)


def is_due(run: Run, nodes: Sequence[Node], *tests: str) -> bool:
    """For the tests that the profile `quick` leaves out, unless one of the nodes has failed them before."""
    failed = (test.name for test in tests_to_repeat(run, list(nodes)))
    return any(profile_of(node.options).is_thorough for node in nodes) or not set(tests).isdisjoint(failed)


def takes_part(node: Node) -> bool:
    return node.is_usable and not node.is_unfit_for_load and not node.is_set_aside


def taking_part(run: Run, names: Iterable[str]) -> list[str]:
    return [name for name in names if takes_part(run.nodes[name])]


def set_aside(node: Node, finding: Finding) -> None:
    """Keep a node out of the later steps although it has not failed, since it could spoil them for the others."""
    node.add(finding)
    if node.stage_findings[-1].waiver is None:
        node.is_set_aside = True


def could_not_run(node: Node, check: Check, reason: str) -> None:
    """No waiver brings such a node back, since each further try would cost its partners a round."""
    node.add(check.unknown(reason, Remedy("rerun", "remove the cause, then run again.")))
    node.is_set_aside = True


def went_down(node: Node, reason: str, during: str) -> None:
    if node.contact and node.contact.failure:
        return
    node.contact = Reply(failure="unreachable", reason=f"stopped answering during {during}: {reason}")
    node.is_set_aside = True
    node.add(STAYS_UP.failed(f"stopped answering during {during}", "an answer", _CRASHED))


def restarted(during: str) -> Finding:
    return STAYS_UP.failed(f"{RESTARTED_DURING} {during}", "no restart", _CRASHED)


def without_partner(check: Check, run: Run, node: Node) -> Finding:
    """For a node that has nobody to be tested with."""
    if not run.has_peer(node) and not unseen_nodes(run):
        return check.not_applicable("the pool has one node")
    remedy = Remedy("rerun", "run again together with a healthy, idle node of the same pool.")
    return check.unknown("no other node of the pool could take part", remedy)
