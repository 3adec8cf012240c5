"""The sentences that the console summary and the page share."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from .._base.node_ranges import compress
from .model import Diagnosis

_HEADLINES = {
    "no_logs": "NO LOGS FOUND: nothing is known about the job",
    "no_known_failure": "NO KNOWN FAILURE: no signature matched a failure in the logs that were read",
}
_LONGEST_LIST = 120


def headline(document: Diagnosis) -> str:
    status = document["status"]
    if status in _HEADLINES:
        return _HEADLINES[status]
    title = document["causes"][0]["title"]
    if status == "root_found":
        return f"ROOT: {document['root']['name']}: {title}"
    return f"CAUSE: {title} (no one rank is named)" if status == "cause_found" else f"NO ROOT ESTABLISHED: {title}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def who(entry: Diagnosis) -> str:
    """The ranks and nodes of a cause, a symptom or a timeline entry."""
    return " on ".join(filter(None, (rank_list(entry["ranks"]), _nodes(entry["nodes"]))))


def rank_list(ranks: list[int]) -> str:
    runs = [[rank for _at, rank in run] for _step, run in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])]
    text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    if len(text) > _LONGEST_LIST:
        return counted(len(ranks), "rank")
    return text and f"rank{'s' * (len(ranks) > 1)} {text}"


def _nodes(names: list[str]) -> str:
    text = compress(names)
    return text if len(text) <= _LONGEST_LIST else counted(len(names), "node")


def shortened_chain(names: list[str], most: int) -> list[str]:
    return names if len(names) <= most else [*names[: most - 3], f"{len(names) - most + 1} more", *names[-2:]]


def place(quote: Diagnosis) -> str:
    return ":".join(str(part) for part in (quote["node"], quote["file"], quote["line"]) if part)


def coverage(document: Diagnosis) -> Iterator[str]:
    logs = document["logs"]
    if not logs["files"]:
        yield f"Searched {', '.join(logs['searched']) or 'nowhere: no node answered'}."
    else:
        shared = f", {logs['shared_files']} of them shared" if logs["shared_files"] else ""
        origin = f" from {counted(len(logs['nodes']), 'node')}" if logs["nodes"] else ""
        yield f"Read {counted(logs['files'], 'file')}{shared} ({counted(logs['lines'], 'line')}){origin}."
    for folder in logs["folders_of_nodes"]:
        yield f"Each folder in {folder} was taken as a node (readiness_log_layout)."
    if logs["nodes_without_logs"] and logs["files"]:
        yield f"No logs from {_nodes(list(logs['nodes_without_logs']))}."
    if logs["skipped"]:
        reasons = sorted({entry["reason"] for entry in logs["skipped"]})
        yield f"Skipped {counted(len(logs['skipped']), 'file')}: {', '.join(reasons[:4])}."
    if logs["events_of_earlier_runs"]:
        yield f"Left out {counted(logs['events_of_earlier_runs'], 'event')} of earlier runs (see readiness_log_until)."
    if logs["dropped_events"]:
        yield f"{counted(logs['dropped_events'], 'event')} went over the cap."
    if logs["clock_offsets_s"]:
        node, offset = max(logs["clock_offsets_s"].items(), key=lambda entry: abs(entry[1]))
        nodes = counted(len(logs["clock_offsets_s"]), "node")
        yield f"Corrected the clocks of {nodes}, by up to {abs(offset):,} s ({node})."
    if logs.get("not_live"):
        yield f"Read under another root, not on a live machine: {_nodes(logs['not_live'])}."
