"""Stages of the role `report`."""

from __future__ import annotations

from .._errors import UserError
from .._model import Decision, Run
from .._report import console, document, folder, json_file
from .._report.document import GOOD


def write(run: Run) -> Decision:
    report = document.build(run)
    target = folder.create(run.variables["readiness_report_dir"], run.started_at)
    try:
        json_file.write(report, target)
        folder.mark_latest(target)
    except OSError as error:
        summary = console.summary(report, target)
        raise UserError(f"The report in {target} is incomplete: {error.strerror}.\n{summary}") from None
    run.data["summary"] = console.summary(report, target)
    statuses = {name: report["nodes"][name]["status"] for name in run.nodes}
    return Decision(values={"unready": {name: status for name, status in statuses.items() if status not in GOOD}})


def summary(run: Run) -> Decision:
    return Decision(run.data.get("summary", ""))
