"""Stages of the role `report`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from .._base.lines import join_lines
from .._base.node_ranges import compress
from .._benchmarks.soak import stages as soak
from .._engine.masking import Masker
from .._fabric.stages import note_if_skipped
from .._inspect.expectation import draft
from .._model.cluster_size import unlisted_nodes
from .._model.evidence.rule import GOOD
from .._model.report_types import Report
from .._model.run import Decision, Run
from .._model.standing import add_standing_failures
from .._recheck.baseline import catch_up
from .._recheck.waiver_review import review
from .._store import folder, json_file
from . import (
    cabling_csv,
    console,
    digest,
    document,
    handover,
    html_file,
    junit,
    markdown,
    metrics,
    parts_csv,
    pruning,
    soak_csv,
    vendor_archive,
)
from .names import file_name
from .publishing import publication
from .wording import label

_OTHERS_NOT_READY = "The nodes checked now passed, but others are still not ready."
_FABRIC_NOT_READY = "The nodes checked now passed, but the fabric is not ready."
_IN_THE_RECAP = "So the run exits with 2, which Ansible's recap counts as a failed task of the first node."


def plan(run: Run) -> Decision:
    catch_up(run)
    note_if_skipped(run)
    soak.take_recovered(run)
    add_standing_failures(run)
    if not unlisted_nodes(run):  # a waiver may be meant for another slice; the merge reviews them all
        review(run)
    vendor_archive.ask_for_evidence(run)
    return Decision()


def write(run: Run) -> Decision:
    return write_files(run, document.build(run))


def write_files(run: Run, report: Report) -> Decision:
    masker = Masker.of(run)
    report = masker.document(report)
    samples = metrics.text(report, document.reported_nodes(run))

    def write_into(target: Path) -> None:
        json_file.write(report, target)
        for path, text in _text_files(run, report, target):
            masker.write(target / path, text)
        masker.write(target / metrics.NAME, samples)
        soak_csv.write(run, target)
        vendor_archive.write_all(run, report, target, masker)

    stored = folder.store(run.options.report_dir, run.started_at, write_into)
    if stored.folder:
        soak.forget(run)
    chores = [metrics.place(samples, run.options.prometheus_dir) if run.options.prometheus_dir else None]
    # A merge has not taken over what its parts say of other nodes, and they may be in the same folder.
    if stored.folder and not stored.problem and run.options.keep_reports and not report["merge"]:
        chores.append(pruning.prune(report, stored.folder, run.options.keep_reports))
    left_undone = " ".join(filter(None, chores))
    summary = join_lines(["", console.summary(report, stored.folder), *filter(None, [stored.problem, left_undone])])
    unready = {name: record["status"] for name, record in report["nodes"].items() if record["status"] not in GOOD}
    failing = {name: label(unready[name]) for name, node in run.nodes.items() if name in unready and not node.is_absent}
    # No host fails for a node that is absent or still bad in the baseline, but the exit code follows the verdict.
    is_silent = report["verdict"] == "not_ready" and not failing
    run.summary = Decision(summary, error=_why_not_ready(report) if is_silent else left_undone or None)
    return Decision(values={"failing": failing, **publication(run, stored, **_artifacts(report))})


def _why_not_ready(report: Report) -> str:
    has_failure = any(it["status"] == "fail" for it in digest.fabric_faults(report))
    return join_lines([_FABRIC_NOT_READY if has_failure else _OTHERS_NOT_READY, _IN_THE_RECAP])


def _text_files(run: Run, report: Report, target: Path) -> Iterator[tuple[str, str]]:
    yield "report.html", html_file.text(report, vendor_archive.links(run, report, target))
    yield "summary.md", markdown.text(report)
    yield "junit.xml", junit.text(report)
    yield from handover.files(report, document.reported_nodes(run))
    yield from parts_csv.files(report)
    yield from cabling_csv.files(report)
    yield "expect.yml", draft(run.with_earlier_nodes())


def _artifacts(report: Report) -> dict[str, object]:
    by_status = digest.nodes_by(report, lambda record: [record["status"]])
    return {
        "verdict": report["verdict"],
        "partial": report["partial"],
        "headline": digest.headline(report),
        "counts": report["counts"],
        "nodes": {status: compress(map(file_name, names)) for status, names in by_status.items()},
    }
