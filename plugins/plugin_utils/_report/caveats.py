"""What a reader must know before trusting the verdict."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.node_ranges import compress
from .._model.evidence.proofs import describe
from .._model.evidence.rule import GOOD
from .._model.finding import LoadTest
from .._model.report_types import BaselineRecord, MergeRecord, NodeRecord, Report
from .digest import nodes_by, slices, unlisted
from .document import STATUSES
from .wording import as_text, counted, label


def caveats(document: Report) -> list[str]:
    records, run = document["nodes"], document["run"]
    simulated = [name for name, record in records.items() if record["is_live"] is False]
    left_out = [name for name, record in records.items() if record["status"] == "not_selected"]
    notes = list(_recheck_notes(document, document["baseline"])) if document["baseline"] else []
    if document["merge"]:
        notes.extend(_merge_notes(document, document["merge"]))
    elif unlisted(document):
        notes.append(
            "This is one part of the cluster, and says nothing of the rest. merge_reports.yml joins the parts."
        )
    if simulated:
        notes.append(f"Not live machines, but folders under readiness_root: {compress(simulated)}.")
    if left_out:
        notes.append(f"Left out by --limit: {compress(left_out)}.")
    notes.extend(_history_notes(document))
    earlier = [
        (it["read_at"], it["source"]) for it in document.get("subnets", ()) if it["read_at"] != run["started_at"]
    ]
    if earlier and not document["merge"]:
        notes.append("The fabric was not read now. It is as of {}, from {}.".format(*map(as_text, min(earlier))))
    if watch := document.get("watch"):
        at_work = f" At work: {compress(watch['at_work'])}." if watch["at_work"] else ""
        notes.append(f"This was a watch: nothing was changed and no benchmark ran.{at_work}")
    elif run["check_mode"]:
        notes.append("This was --check: nothing was changed and no benchmark ran.")
    elif "audited" in document["counts"]:
        notes.append("Audited nodes were inspected, but not fully benchmarked.")
    if document["verdict"] == "audited":
        notes.append("An audit does not show that the cluster is ready for training.")
    return notes


def _history_notes(document: Report) -> Iterator[str]:
    history = document["history"]
    by_status = nodes_by(document, lambda record: filter(None, [record["last_known"]]))
    if by_status:
        listing = (
            f"{len(by_status[it])} {label(it)}" + ("" if it in GOOD else f" ({compress(by_status[it])})")
            for it in STATUSES
            if it in by_status
        )
        yield f"They do not count here, but do in hostfile and slurm_exclude, as last known: {', '.join(listing)}."
    if history["partners"] and not document["baseline"]:
        yield f"Borrowed as partner: {compress(history['partners'])}."
    for test, names in nodes_by(document, lambda it: _tests_owed(it, document["run"]["started_at"])).items():
        yield f"An earlier failure stands on {compress(names)} until this passes there: {test}."
    if history["is_afresh"]:
        yield "This run started afresh, and knows no earlier failure of the selected nodes."
    if history["ignored"]:
        more = f" and {len(history['ignored']) - 1} more" if history["ignored"][1:] else ""
        yield f"Ignored in the report folder, as reports of other machines: {as_text(history['ignored'][0])}{more}."
    if history["replaced"]:
        yield f"Ignored: the earlier results of {compress(history['replaced'])}, which are of other machines."


def _tests_owed(record: NodeRecord, now: str) -> Iterator[str]:
    for finding in record["findings"]:
        if finding.get("seen_at", now) != now and finding["status"] in ("fail", "unknown") and not finding["waiver"]:
            test = finding.get("test")
            yield describe(LoadTest(**test)) if test else finding["check"]


def _recheck_notes(document: Report, baseline: BaselineRecord) -> Iterator[str]:
    partners = f"Borrowed as partner: {compress(baseline['partners'])}. " if baseline["partners"] else ""
    yield f"{partners}The baseline is of {baseline['finished_at']}."
    if document["partial"]:
        yield "The other nodes keep their earlier results. No collective has spanned the cluster since."


def _merge_notes(document: Report, merge: MergeRecord) -> Iterator[str]:
    used = slices(document)
    dates = sorted({record["checked_at"] for record in document["nodes"].values() if record["checked_at"]})
    yield f"Merged from {counted(len(used), 'part')}, checked {' to '.join(dict.fromkeys((dates[0], dates[-1])))}."
    if len(used) > 1:
        yield "Nodes were compared across the parts, but no collective or RDMA test has spanned them."
    if merge["missing"]:
        yield f"Missing: no part has a result for {compress(merge['missing'])}."
    if unlisted(document):
        yield f"Missing: {counted(unlisted(document), 'node')} that no part names. An inventory would name them."
    if not merge["is_size_known"]:
        yield "A whole part could be missing unnoticed: give the inventory or readiness_node_count."
    if merge["superseded"]:
        yield f"In more than one part, so the newest result counts: {compress(merge['superseded'])}."
    if merge["not_in_inventory"]:
        yield f"Ignored, since the inventory does not have them: {compress(merge['not_in_inventory'])}."
    if len(used) < len(merge["parts"]):
        yield f"Not used: {counted(len(merge['parts']) - len(used), 'report')} with only repeated or older results."
    for pools in merge["pools_named_apart"]:
        yield f"Alike, but not compared because readiness_pool parts them: {compress(pools)}."
