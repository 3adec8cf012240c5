"""What a watch finds to be new since the last run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._model.finding import Finding
from .._model.history import History, Past
from .._model.report_types import NewsKind, NewsRecord, WatchRecord
from .._model.run import Change, Node, Run
from .._model.subnets import KnownSubnets, under_waivers
from .._store import deltas
from . import differences
from .parts import CLEARED, MEMORY_GROWTH, PORT_GROWTH, VOLATILE_CHECKS

# Their warnings only say that a counter has grown, which is news of its own.
_OF_COUNTERS = (MEMORY_GROWTH.id, PORT_GROWTH.id)


def of_run(run: Run) -> WatchRecord:
    pasts = [past for name, past in run.state(History).past.items() if name in run.nodes]
    then = [it.finding for subnet in run.state(KnownSubnets).earlier for it in subnet.findings]
    now = [it.finding for subnet in under_waivers(run, run.nodes.values()) for it in subnet.findings]
    return {
        "since": max((past.checked_at for past in pasts), default=None),
        "at_work": [name for name, node in run.nodes.items() if node.busy],
        "news": list(_of_findings(then, now)) if pasts and run.state(KnownSubnets).now else [],
    }


def of_node(run: Run, node: Node) -> list[NewsRecord]:
    history = run.state(History)
    past = history.past.get(node.name)
    if past is None:
        # In the first run of all nothing is news. Later, a node without a past is new in the cluster.
        is_replaced = node.name in history.replaced
        replacement = [_news("part", Change("server", None, "another machine", "replaced"))] * is_replaced
        return [*_of_findings([], node.findings), *replacement] if history.past or is_replaced else []
    counted = [it for it in (*past.failures, *past.warnings) if (it.check, it.component) not in past.waived]
    news = list(_of_findings(counted, node.findings))
    if past.inspected and node.inspected:
        news += [_news("part", it) for it in differences.changed_parts(past.inspected, node)]
        news += [_news("setting", it) for it in differences.changed_settings(past.inspected, node)]
        news += [_news("setting", it) for it in _drift(past, node)]
        news += [_news("counter", it) for it in differences.grown_counters(past.inspected, node)]
    return news


def _news(kind: NewsKind, change: Change) -> NewsRecord:
    before, after = deltas.plain([change.before, change.after])
    return {"kind": kind, "subject": change.setting, "component": change.component, "before": before, "after": after}


def _of_findings(then: list[Finding], now: list[Finding]) -> Iterator[NewsRecord]:
    known = {(it.check, it.component, it.status) for it in then}
    for it in now:
        if it.is_problem and not it.waiver and (it.check, it.component, it.status) not in known:
            if it.status != "warn":
                yield _news("failure", Change(it.check, it.component, None, it.observed))
            elif not it.is_pending and it.check not in _OF_COUNTERS:
                yield _news("warning", Change(it.check, it.component, None, it.observed))
    yield from (_news("recovery", Change(it.check, it.component, it.observed, None)) for it in _recovered(then, now))


def _recovered(then: Iterable[Finding], now: list[Finding]) -> Iterator[Finding]:
    still = {(it.check, it.component) for it in now if it.status in ("fail", "unknown")}
    answered = {it.check for it in now if it.status != "unknown"}
    # Errors that a reboot has wiped are no recovery while the part that had them is still there.
    wiped = VOLATILE_CHECKS if any(it.check == CLEARED.id and it.status == "fail" for it in now) else ()
    for it in then:
        is_gone = it.status in ("fail", "unknown") and (it.check, it.component) not in still and it.check not in wiped
        # A failure stands until it is disproved, but an unknown is also gone when a run does not ask.
        if is_gone and not it.waiver and (it.is_against or it.check in answered):
            yield it


def _drift(past: Past, node: Node) -> Iterator[Change]:
    """Our own settings that were right, and no longer are."""
    if past.inspected is past.node:
        known = {(it["setting"], it["component"]) for it in past.record["pending_changes"]}
        for it in (it for it in node.pending_changes if (it.setting, it.component) not in known):
            yield Change(it.setting, it.component, it.after, it.before)
