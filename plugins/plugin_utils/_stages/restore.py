"""Stages of the role `restore`."""

from __future__ import annotations

from .._model import Decision, Node, Reply, Run
from .._node_ranges import compress
from .._settings.catalogue import Setting, all_settings
from .release import STEP as RELEASE
from .release import order_release

_PROBLEMS = "restore_problems"


def plan(run: Run) -> Decision:
    steps = set()
    for node in run.nodes.values():
        obstacle = _obstacle(node)
        node.data[_PROBLEMS] = [obstacle] if obstacle else []
        if obstacle:
            continue
        for setting in _recorded(run, node):
            setting.order_call(run, node, {"state": "restored"})
            steps.add(setting.name)
        if node.facts.settings.has_own_folders:
            order_release(run, node, remove_files=True)
            steps.add(RELEASE)
    in_order = [*(setting.name for setting in reversed(all_settings())), RELEASE]
    return Decision(values={"steps": [step for step in in_order if step in steps]})


def judge(run: Run) -> Decision:
    outcomes: dict[str, list[str]] = {}
    for node in run.nodes.values():
        replies = {step: node.replies.pop(step) for step in list(node.replies)}
        problems = node.data[_PROBLEMS] = list(dict.fromkeys([*node.data[_PROBLEMS], *_problems(replies)]))
        for outcome in problems or [_success(run, replies)]:
            outcomes.setdefault(outcome, []).append(node.name)
    failed = [node.name for node in run.nodes.values() if node.data[_PROBLEMS]]
    done = "WOULD RESTORE" if run.check_mode else "RESTORED"
    total = len(run.nodes)
    headline = f"NOT RESTORED: {len(failed)} of {total} nodes" if failed else f"{done}: {total} of {total} nodes"
    run.data["restore_summary"] = [headline, *(f"  {compress(names)}: {text}" for text, names in outcomes.items())]
    return Decision(values={"failed_nodes": failed, "verdict": "not_restored" if failed else "restored"})


def summary(run: Run) -> Decision:
    return Decision("\n".join(run.data["restore_summary"]))


def _obstacle(node: Node) -> str | None:
    if node.inspected is None:
        return f"could not be inspected: {node.contact.reason if node.contact else 'no answer'}"
    facts = node.facts.settings
    if not facts.has_own_folders:
        return None
    if not node.facts.is_privileged:
        return "restoring needs root"
    unknown = sorted(facts.stale_files.keys() - {setting.name for setting in all_settings()})
    if unknown:
        return f"its record has settings that this release does not know: {', '.join(unknown)}"
    return facts.record_problem or (node.busy and f"busy: {node.busy}")


def _recorded(run: Run, node: Node) -> list[Setting]:
    recorded = [setting for setting in all_settings() if setting.name in node.facts.settings.stale_files]
    return [setting for setting in recorded if run.is_tag_selected("restore", setting.name)]


def _problems(replies: dict[str, Reply]) -> list[str]:
    failures = [reply for reply in replies.values() if reply.failure]
    return [f"busy: {reply.result['busy']}" if reply.result.get("busy") else reply.reason for reply in failures]


def _success(run: Run, replies: dict[str, Reply]) -> str:
    settings = sorted(replies.keys() - {RELEASE})
    if settings:
        return f"{'would restore' if run.check_mode else 'restored'} {', '.join(settings)}"
    return "nothing to restore"
