"""Stages of the role `merge`. The run's nodes are the inventory's, and none of them is touched."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from .._base.errors import UserError
from .._engine.ansible_internals import private_folder
from .._model.run import Decision, Run
from .._report import digest
from .._report import stages as report_stages
from . import cluster, document, slices


@dataclass
class _Mirror:
    folder: str | None = None  # on the controller, for reports that another host keeps


def plan(run: Run) -> Decision:
    host, paths = run.options.merge_host, run.options.merge_paths
    if not paths:
        raise UserError("Nothing was merged: name the parts' reports, as in -e readiness_merge_paths='pod1,pod2'.")
    if host:
        run.state(_Mirror).folder = tempfile.mkdtemp(dir=private_folder())
    return Decision(values={"host": host or "", "paths": paths, "mirror": run.state(_Mirror).folder})


def write(run: Run) -> Decision:
    host, paths = run.options.merge_host, run.options.merge_paths
    files = slices.fetched(host, Path(str(run.state(_Mirror).folder))) if host else slices.on_controller(paths)
    whole = cluster.join(run, *slices.read_all(files))
    report = document.build(whole)
    written = report_stages.write_files(whole.run, report)
    summary = whole.run.summary or Decision()
    run.summary = replace(summary, error=digest.headline(report)) if report["verdict"] == "not_ready" else summary
    return Decision(values={key: value for key, value in written.values.items() if key != "failing"})
