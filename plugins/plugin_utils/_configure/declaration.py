"""How a setting is declared to the controller: what is to change on a node, the call that does it, and its check."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._settings.plan import Plan, targets_by_value
from ...module_utils._settings.setting import Setting
from .._base.node_ranges import compress
from .._engine.leases import guard_args
from .._model.calls import Call
from .._model.catalogue import DeclaredSetting
from .._model.finding import Check, Finding, Remedy
from .._model.rules import Rule, for_each_node
from .._model.run import Change, Node, Run

_COMMANDS_IN_A_CALL = 12


@dataclass
class Attempts:
    """For each setting that should be right on a node by now: what went wrong, or None."""

    reasons: dict[str, str | None] = field(default_factory=dict)


def attempts(node: Node) -> dict[str, str | None]:
    return node.state(Attempts).reasons


def send_change(run: Run, node: Node, call: Call[Any], args: dict[str, Any], extra_s: float = 0) -> None:
    takes_s = _COMMANDS_IN_A_CALL * node.options.probe_timeout + extra_s
    node.send(call, {**guard_args(run, node), **args}, takes_s, check_mode=run.check_mode)


class PlannedSetting(DeclaredSetting):
    """A setting whose module uses the shared flow, together with its check.

    `plan` gives None for a node that the setting does not concern. `args` gives the module's own options, and
    `verdict` judges a node with nothing to change.
    """

    def __init__(
        self,
        setting: type[Setting],
        check: Check,
        plan: Callable[[Node], Plan | None],
        args: Callable[[Node], dict[str, Any]] = lambda _node: {},
        verdict: Callable[[Check, Node, Plan], Iterable[Finding]] | None = None,
    ) -> None:
        super().__init__(setting.name, setting.boot_order, Rule((check,), for_each_node(check, self._findings)))
        self._plan, self._args, self._verdict = plan, args, verdict or usual_verdict

    def changes(self, run: Run) -> Iterator[tuple[Node, Change]]:
        for node in run.accelerator_nodes:
            plan = self._plan(node)
            yield from ((node, change) for change in (_changes(self.name, node, plan) if plan else ()))

    def apply(self, run: Run, nodes: Sequence[Node]) -> None:
        for node in nodes:
            send_change(run, node, self.call, {"persist": node.options.persist, **self._args(node)})

    def restore(self, run: Run, node: Node) -> None:
        send_change(run, node, self.call, {"state": "restored"})

    def _findings(self, check: Check, node: Node) -> Iterable[Finding]:
        plan = self._plan(node)
        if plan is None:
            return ()
        pending = [unmet(check, node, change) for change in _changes(self.name, node, plan)]
        return pending or self._verdict(check, node, plan)


def unmet(check: Check, node: Node, change: Change) -> Finding:
    """A change that is still to do: a warning until it has been tried, and a failure after."""
    if change.setting not in attempts(node):
        advice = f"a run without --check changes it on an idle node (tag {change.setting})."
        return check.warned(change.before, change.after, Remedy("rerun", advice), component=change.component)
    why = attempts(node)[change.setting] or "it was set, but something on the node has set it back"
    return check.failed(
        change.before, change.after, Remedy("configure", f"{why.rstrip('.')}."), component=change.component
    )


def usual_verdict(check: Check, _node: Node, plan: Plan) -> Iterator[Finding]:
    values = ", ".join(targets_by_value(plan.wanted))
    yield check.passed(values, values) if plan.wanted else check.not_applicable(plan.note)


def _changes(name: str, node: Node, plan: Plan) -> list[Change]:
    alike: dict[tuple[str, str], list[str]] = {}
    for target, value in plan.changes.items():
        alike.setdefault((plan.current[target], value), []).append(target)
    changes = [Change(name, name_targets(node, targets), *values) for values, targets in alike.items()]
    if changes or node.facts.settings.record_problem:
        return changes
    stale = node.facts.settings.stale_files.get(name)
    if stale or (stale is None and plan.wanted and node.options.persist == "always"):
        return [Change(name, None, "may be lost at boot", "kept after boot")]
    return []


def name_targets(node: Node, targets: list[str]) -> str:
    """As other findings name them: `GPU[0-7]` rather than eight bus addresses."""
    names = {device.pci_address: device.name for device in node.facts.gpu.devices}
    named = [" ".join(names.get(word, word) for word in target.split()) for target in targets]
    return ",".join(named) if any(":" in name for name in named) else compress(named)
