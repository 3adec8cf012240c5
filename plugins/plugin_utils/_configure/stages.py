"""Stages of the role `configure`. Nodes are changed in waves: in each pool a canary first, then the rest."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._base.lines import join_lines
from .._base.node_ranges import compress
from .._inspect.inspection import absorb_facts, ask_for_facts, judge_facts
from .._model.calls import Answered, Failed
from .._model.finding import Check, Remedy
from .._model.run import Decision, Node, Run
from .declaration import attempts

APPLIED = Check(
    "settings.applied",
    title="Every change was applied and read back",
    reads="the answer of the setting's module",
    rule="Fails if a setting's module failed and the setting's own check does not say so, as when the node no longer "
    "answers.",
)


@dataclass
class _Waves:
    waiting: dict[str, set[str]] = field(default_factory=dict)  # the settings still to apply, by node
    sent: dict[str, set[str]] = field(default_factory=dict)  # those of the current wave
    proven: dict[str, set[str]] = field(default_factory=dict)  # those that have worked on a node, by pool
    touched: list[str] = field(default_factory=list)


def plan(run: Run) -> Decision:
    progress = run.start(_Waves())
    selected = {setting.name for setting in run.catalogue.settings if run.chooses(setting.name, "configure")}
    for node in filter(_may_change, run.accelerator_nodes):
        names = {change.setting for change in node.pending_changes} & selected
        if names:
            progress.waiting[node.name] = names
    notes = ["The tags select no setting, so none is applied."] if run.chosen_settings == set() else []
    return _send_wave(run, progress, notes)


def next_wave(run: Run) -> Decision:
    progress = run.state(_Waves)
    notes = []
    for name, settings in progress.sent.items():
        node = run.nodes[name]
        worked = _take_replies(run, node)
        pool_has_proven = progress.proven.setdefault(node.pool or "", set())
        if any(attempts(node).get(setting) for setting in settings) and not settings <= pool_has_proven:
            notes += _hold_back_pool(run, progress, node)
        pool_has_proven |= worked
        if not run.check_mode and settings & attempts(node).keys():
            progress.touched.append(name)
    return _send_wave(run, progress, notes)


def judge(run: Run) -> Decision:
    if run.check_mode:
        judge_facts(run)
    else:
        absorb_facts(run)
    for node in run.nodes.values():
        _report_failed_calls(run, node)
    changed = [node.name for node in run.nodes.values() if node.changes]
    return Decision(f"Changed {compress(changed)}." if changed else "")


def _report_failed_calls(run: Run, node: Node) -> None:
    """Usually the setting's own check has failed and gives the reason. This is for the times when it has not."""
    failed = {finding.check for finding in node.findings if finding.status == "fail"}
    remedy = Remedy("configure", "remove the cause, then run again.")
    pending = {change.setting for change in node.pending_changes}
    for setting in run.catalogue.settings:
        name, reason = setting.name, attempts(node).get(setting.name)
        if reason and not (name in pending and any(check.id in failed for check in setting.rule.checks)):
            node.add(APPLIED.failed(reason, "applied", remedy, component=name, source=f"module {name}"))


def _may_change(node: Node) -> bool:
    return node.is_usable and not node.facts.settings.record_problem


def _send_wave(run: Run, progress: _Waves, notes: list[str]) -> Decision:
    wave: list[Node] = []
    for pool, members in run.pools.items():
        nodes = [node for node in members if node.name in progress.waiting]
        canary = None if run.check_mode else _canary(nodes, progress, progress.proven.get(pool, set()))
        if canary and len(nodes) > 1:
            notes.append(f"Configuring {canary.name} first; the rest of pool {pool} follows if that works.")
        wave += [canary] if canary else nodes
    progress.sent = {node.name: progress.waiting.pop(node.name) for node in wave}
    for setting in run.catalogue.settings:
        if nodes := [node for node in wave if setting.name in progress.sent[node.name]]:
            setting.apply(run, nodes)
    if not wave:
        ask_for_facts(run.nodes[name] for name in progress.touched)
    return Decision(join_lines(notes), {"nodes": list(progress.sent)})


def _canary(nodes: list[Node], progress: _Waves, proven: set[str]) -> Node | None:
    """The healthy node with the most settings that have not yet worked in its pool."""
    candidates = [node for node in nodes if progress.waiting[node.name] - proven]
    return max(
        candidates, key=lambda node: (not node.has_failed, len(progress.waiting[node.name] - proven)), default=None
    )


def _take_replies(run: Run, node: Node) -> set[str]:
    """Returns the settings that worked."""
    worked = set()
    for setting in run.catalogue.settings:
        answer = node.receive(setting.call)
        if isinstance(answer, Failed):
            attempts(node)[setting.name] = answer.reason
        elif isinstance(answer, Answered) and not run.check_mode:
            attempts(node)[setting.name] = None
            worked.add(setting.name)
    node.changes += [change for change in node.pending_changes if change.setting in worked]
    return worked


def _hold_back_pool(run: Run, progress: _Waves, canary: Node) -> list[str]:
    held = [run.nodes[name] for name in progress.waiting if run.nodes[name].pool == canary.pool]
    reason = f"it was not tried, because configuring {canary.name} failed; repair that node or leave it out"
    for node in held:
        attempts(node).update(dict.fromkeys(progress.waiting.pop(node.name), reason))
    return (
        [f"Configuring {canary.name} failed, so {compress(node.name for node in held)} stay unchanged."] if held else []
    )
