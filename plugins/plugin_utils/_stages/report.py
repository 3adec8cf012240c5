"""Stages of the role `report`."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict

from .._model import Decision, Run
from .._report import folder


def write(run: Run) -> Decision:
    statuses = {name: run.status(node) for name, node in run.nodes.items()}
    nodes = {
        name: {"status": statuses[name], "findings": [asdict(finding) for finding in node.findings]}
        for name, node in run.nodes.items()
    }
    target = folder.create(run.variables["readiness_report_dir"], run.started_at)
    (target / "report.json").write_text(json.dumps({"schema_version": 1, "nodes": nodes}))
    folder.mark_latest(target)
    return Decision(values={"unready_nodes": [name for name in statuses if statuses[name] not in ("ready", "audited")]})


def summary(run: Run) -> Decision:
    lines = [str(dict(Counter(run.status(node) for node in run.nodes.values())))]
    lines += [
        f"{node.name}: {finding}" for node in run.nodes.values() for finding in node.findings if finding.is_problem
    ]
    return Decision("\n".join(lines))
