"""What a role tells the play when it ends."""

from __future__ import annotations

import json
from typing import Any

from .._engine.masking import Masker
from .._model.evidence.rule import GOOD
from .._model.run import Decision, Node, Run
from .._model.standing import earlier_failures
from .._model.subnets import under_waivers
from .._report.wording import as_text, label


def describe_nodes(run: Run) -> Decision:
    """Each host's `readiness_node`, and why it fails if no report follows."""
    masker = Masker.of(run)
    nodes = masker.document({name: _description(run, node) for name, node in run.nodes.items()})
    failures = {name: str(masker.console(_why(it))) for name, it in nodes.items() if it["status"] not in GOOD}
    if of_fabric := _fabric_failures(run):
        failures = {**dict.fromkeys(nodes, str(masker.console(f"the fabric is not ready: {of_fabric}"))), **failures}
    # As strings, because the cost of a registered result grows with the number of values in it.
    return Decision(values={"nodes": json.dumps(nodes), "failures": json.dumps(failures)})


def summary(run: Run) -> Decision:
    return run.summary or Decision()


def _fabric_failures(run: Run) -> str:
    findings = (it.finding for subnet in under_waivers(run, run.nodes.values()) for it in subnet.findings)
    return " ".join(f"{it.check}: {as_text(it.observed)}. {it.remedy}" for it in findings if it.counts_as("fail"))


def _description(run: Run, node: Node) -> dict[str, Any]:
    findings = [*node.findings, *([] if run.summary else earlier_failures(run, node))]  # A report has added them.
    status, reason = node.standing(findings, run.benchmarks_asked, 0, run.has_peer(node))
    problems = [
        {
            "check": it.check,
            "status": it.status,
            "component": it.component,
            "observed": as_text(it.observed),
            "remedy": str(it.remedy or ""),
        }
        for it in findings
        if it.is_problem and not it.waiver
    ]
    rails = [rail.name for rail in node.networks.rails]
    return {"status": status, "reason": reason, "pool": node.pool, "rails": rails, "problems": problems}


def _why(node: dict[str, Any]) -> str:
    against = [it for it in node["problems"] if it["status"] != "warn" or it["check"] == "node.idle"]
    lines = (f"{it['check']} {it['component'] or ''}".strip() + f": {it['observed']}. {it['remedy']}" for it in against)
    return f"{label(node['status'])}: {' '.join(lines) or node['reason']}"
