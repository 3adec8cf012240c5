"""A repaired node is tested against a good node of its pool, which is loaded but never changed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from .._base import clock
from .._base.errors import UserError
from .._base.node_ranges import compress
from .._benchmarks.load_test import takes_part
from .._engine.leases import keep_load_off_nodes_in_service
from .._inspect.inspection import ask_for_facts, inspected_again
from .._model.evidence import proofs
from .._model.finding import Check, Finding, Remedy
from .._model.hardware import parts
from .._model.history import History, standing_failures
from .._model.run import Node, Run
from .._model.standing import carried_standing
from .firewalls import turns_away
from .parts import distinct, suspects_among

_CANDIDATES = 3


def _groups(run: Run) -> list[list[Node]]:
    """The selected nodes that can take part, by pool and domain. Each group may need a partner."""
    groups: dict[tuple[str | None, str | None], list[Node]] = {}
    for node in filter(takes_part, run.accelerator_nodes):
        groups.setdefault((node.pool, node.domain), []).append(node)
    return list(groups.values())


def _nearest(earlier: Iterable[Node], node: Node) -> list[Node]:
    """Those of its domain, or else of its pool."""
    in_pool = [it for it in earlier if it.pool == node.pool]
    return [it for it in in_pool if it.domain == node.domain] or in_pool


def _candidates(run: Run, nodes: list[Node]) -> list[Node]:
    """The left-out nodes worth asking to partner `nodes`. The far end of a path that failed comes first."""
    history = run.state(History)
    far_ends = {it.component for node in nodes for it in standing_failures(run, node) if it.check == proofs.PATH}
    left_out = _eligible(run, far_ends)
    eligible = _nearest(left_out, nodes[0])
    across_path = [node for node in left_out if node.name in far_ends and node.pool == nodes[0].pool]
    # Without a baseline, --limit keeps load off the other nodes unless the tests cannot do without them.
    if not (history.baseline or across_path or len(nodes) == 1):
        return []
    named = [node for node in eligible if node.name == run.options.partner]
    eligible.sort(key=lambda node: carried_standing(run, history.past[node.name]).status != "ready")
    return named or list(dict.fromkeys([*across_path, *eligible]))[:_CANDIDATES]


def _eligible(run: Run, far_ends: set[str | None]) -> list[Node]:
    """The left-out nodes with no standing failure. A pass that is too old will do, since they are inspected again."""
    return [
        node
        for name, node in run.earlier_nodes.items()
        if all(it.check == proofs.PATH and name in far_ends for it in standing_failures(run, node))
    ]


def require_named_partner(run: Run) -> None:
    partner = run.options.partner
    if not (partner and run.state(History).baseline):
        return
    names = [node.name for node in _eligible(run, {partner})]
    if partner not in names:
        raise UserError(
            f"No node was changed: readiness_partner is {partner!r}; it must be a node that passed in the baseline "
            f"and that --limit leaves out. Those are: {compress(names) or 'none'}."
        )


PARTNER = Check(
    "recheck.partner",
    title="A re-check has a good node to test against",
    reads="earlier reports and node_facts",
    rule="Warns if no node that passed earlier can be borrowed, because each one tried is busy, unreachable or "
    "failing, turns this node away, or is no longer the same hardware. One with other parts is unknown until "
    "it is checked itself.",
    needs_load=True,
)


def ask_candidates(run: Run) -> None:
    """Have the possible partners inspected again, since no report says what they are doing now."""
    for nodes in _groups(run) if run.earlier_nodes else ():
        for earlier in _candidates(run, nodes):
            node = run.borrowed[earlier.name] = Node(earlier.name, earlier.options, earlier.connection_address)
            node.waivers, node.cabling = earlier.waivers, earlier.cabling
            node.measurements.figures = earlier.measurements.figures
            node.measurements.ballots = earlier.measurements.ballots
            node.measurements.software = dict(earlier.measurements.software)
    ask_for_facts(run.borrowed.values())


def choose(run: Run) -> list[Node]:
    """Pick at most one partner for each group. What is wrong with the other candidates goes into the report."""
    if not run.borrowed:
        return []
    tried = inspected_again(run, run.borrowed.values())
    keep_load_off_nodes_in_service(replace(run, nodes=tried))
    for name, node in tried.items():
        if node.inspected and not node.is_unfit_for_load and _serials(node) != _serials(run.earlier_nodes[name]):
            remedy = Remedy("rerun", f"check it again with --limit {name}.")
            node.add(PARTNER.finding("unknown", "it has other parts than in its last run", "the same parts", remedy))
        _report(run, node, [it for it in node.findings if it.status in ("fail", "unknown") and not it.waiver])
    chosen = {}
    for nodes in _groups(run):
        objections = {it.name: _objection(tried[it.name], nodes) for it in _candidates(run, nodes) if it.name in tried}
        partner = next((name for name, objection in objections.items() if objection is None), None)
        if partner:
            tried[partner].pool = nodes[0].pool
            chosen[partner] = tried[partner]
        remedy = Remedy("configure", "name an idle node that passed with readiness_partner, then run again.")
        for node in nodes if objections else ():
            node.add(PARTNER.advised(bool(partner), partner or objections, "a good, idle node", remedy))
    return list(chosen.values())


def _objection(node: Node, selected: list[Node]) -> str | None:
    if node.inspected is None:
        return "gives no answer"
    if node.busy:
        return f"is busy ({node.busy.reason})"
    against = next((it for it in node.findings if it.counts_as("fail") or it.status == "unknown"), None)
    if against:
        return "has other hardware now" if against.check == PARTNER.id else f"does not pass {against.check} now"
    closed_to = next((it for it in selected if turns_away(node.facts.firewall.filters, it)), None)
    if closed_to:
        return f"turns {closed_to.name} away"
    return None if node.is_usable else "cannot be loaded"


def _serials(node: Node) -> set[tuple[str, str | None]]:
    return {(part["kind"], part["serial"]) for part in parts(node.facts) if part["kind"] != "drive"}


def give_back(run: Run, partner: Node) -> None:
    """Report what the load showed on it, and what it proved for the first time or against a failure of its own."""
    history = run.state(History)
    history.partners.append(partner.name)
    news = [it for it in partner.stage_findings if it.is_against and not _is_explained(run, partner, it)]
    news += [
        it for it in partner.stage_findings if it.counts_as("unknown") and it.test and it.test.name == proofs.HEALTH
    ]
    earlier = history.past[partner.name]
    known = {it.test.name for it in earlier.findings if it.test and proofs.is_measurement(it)}
    with_others = {proofs.POOL_COLLECTIVE, *[proofs.DOMAIN_COLLECTIVE] * partner.has_domain_peer}
    if earlier.failures or (earlier.record["asked"] and not with_others <= known):
        news += [it for it in partner.stage_findings if it.status in ("pass", "warn")]
    _report(run, partner, news)


def _is_explained(run: Run, partner: Node, finding: Finding) -> bool:
    """Whether a miss that the partner shares is due to a selected node, which failed that check or path before."""
    is_shared = finding.status == "unknown" or (
        finding.test and (finding.test.nodes > 1 or finding.test.name == proofs.PING)
    )
    return bool(is_shared) and any(
        any(it.check == finding.check or it.component == partner.name for it in standing_failures(run, node))
        and any(it.check == finding.check and it.is_against for it in node.findings)
        for node in run.pools.get(partner.pool or "", ())
    )


def _report(run: Run, node: Node, findings: Iterable[Finding]) -> None:
    history = run.state(History)
    serials = {it["name"]: [it["serial"]] for it in parts(node.facts) if it["serial"]} if node.inspected else {}
    history.news.setdefault(node.name, []).extend(
        replace(it, seen_at=clock.written(run.started_at), serials=serials.get(it.component or "", []) * it.is_problem)
        for it in findings
    )
    history.suspects = distinct([*history.suspects, *suspects_among(run, [node])])
