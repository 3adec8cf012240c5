"""Where each node stands when this run's findings are joined with the earlier ones."""

from __future__ import annotations

from .cluster_size import unlisted_nodes
from .evidence import failures, proofs
from .evidence.rule import Standing
from .finding import Finding, LoadTest
from .history import History, Past, standing_failures
from .launchers import runs_on_cpu
from .run import Node, Run


def earlier_failures(run: Run, node: Node) -> list[Finding]:
    """The node's failures from earlier runs that no test of this run has cleared so far."""
    past = run.state(History).past.get(node.name)
    if past is None:
        return []
    # This run cannot disprove what was found after its tests. Only health may have been read again at its end.
    is_read_again = any(it.test == LoadTest(proofs.HEALTH) and proofs.is_measurement(it) for it in node.findings)
    newer = [it for it in past.newer if it.test or not is_read_again]
    older = (it for it in _still_possible(run, past.failures) if it not in newer)
    return [*failures.still_standing(older, node.findings), *failures.not_among(newer, node.findings)]


def add_standing_failures(run: Run) -> None:
    """Add to each node its earlier failures that still stand.

    Call it when all tests have run. Any sooner, a failure would keep its node out of the test that can clear it.
    """
    for name, node in run.nodes.items():
        past = run.state(History).past.get(name)
        if past:
            node.stage_findings += earlier_failures(run, node)
            # Last known, like the figures: an audit loads nothing, and must still hand over the settings that fit.
            node.measurements.software = {**past.node.measurements.software, **node.measurements.software}


def _still_possible(run: Run, standing: list[Finding]) -> list[Finding]:
    """Drop the failures of paths to nodes that have left the cluster."""
    paths = [it for it in standing if it.check == proofs.PATH]
    if not paths or unlisted_nodes(run):
        return standing
    return [it for it in standing if it not in paths or it.component in (*run.nodes, *run.not_selected)]


def tests_to_repeat(run: Run, nodes: list[Node]) -> list[LoadTest]:
    """Only those that this run could clear."""
    tests = ((node, failure.test) for node in nodes for failure in standing_failures(run, node) if failure.test)
    return [test for node, test in tests if test.on_cpu or test.name == proofs.DCGM or not runs_on_cpu(node)]


def effort_to_repeat(run: Run, nodes: list[Node], test: str) -> int:
    """How hard that test was when one of the nodes failed it, or 0."""
    return max((it.effort for it in tests_to_repeat(run, nodes) if it.name == test), default=0)


def carried_findings(run: Run, past: Past) -> list[Finding]:
    """Of a node that is not selected: its last findings, and what this run saw while it was borrowed."""
    news = run.state(History).news.get(past.node.name)
    if not news:
        return past.findings
    stand = failures.still_standing([it for it in past.findings if it.is_against], news)
    renewed = {finding.check for finding in news}
    kept = (it for it in past.findings if (it in stand if it.is_against else not (it.seen_at and it.check in renewed)))
    return [*kept, *news]


def carried_standing(run: Run, past: Past) -> Standing:
    hours = run.hours_since(past.checked_at)
    return past.node.standing(carried_findings(run, past), past.record["asked"], hours, run.has_peer(past.node))
