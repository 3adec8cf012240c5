"""What Slurm knows about a job: when it ran and where its output went."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field

from .._base.host import Host
from .stamps import last_dated_stamp

JOB_ID = re.compile(r"\d+(?:[_+]\d+)?")
_OUTPUT_NAME = re.compile(r"slurm-(\d+(?:_\d+)?)\D")
_SETTING = re.compile(r"(?:^|\s)(StartTime|EndTime|NodeList)=(\S+)|^\s*(StdOut|StdErr|WorkDir)=(.+)$", re.MULTILINE)
_NO_NODES = ("", "(null)", "None assigned")
_PLAIN_TIMES = {"SLURM_TIME_FORMAT": "standard"}


@dataclass
class AccountedJob:
    start: float | None = None
    end: float | None = None
    nodes: str = ""  # in Slurm's notation
    paths: list[str] = field(default_factory=list)


def look_up(host: Host, job_id: str) -> AccountedJob | None:
    """The job as a whole, or None. An array or a heterogeneous job has several records, which are joined."""
    records = _records(host, job_id)
    if not records:
        return None
    starts, ends = ([last_dated_stamp(record.get(key, "")) for record in records] for key in ("StartTime", "EndTime"))
    nodes = dict.fromkeys(record.get("NodeList", "") for record in records)
    paths = dict.fromkeys(path for record in records for path in _paths(record, job_id))
    return AccountedJob(
        start=min(filter(None, starts), default=None),
        end=max(filter(None, ends)) if all(ends) else None,
        nodes=",".join(name for name in nodes if name not in _NO_NODES),
        paths=[path for path in paths if path.startswith("/") and path != "/dev/null"],
    )


def _records(host: Host, job_id: str) -> list[dict[str, str]]:
    """Ask Slurm's controller, which forgets a job minutes after its end, and then the accounting database."""
    shown = host.run(["scontrol", "show", "job", job_id], env=_PLAIN_TIMES)
    blocks = map(_SETTING.findall, re.split(r"^(?=JobId=)", shown.stdout, flags=re.MULTILINE)) if shown.ok else ()
    records = [{row[0] or row[2]: row[1] or row[3] for row in block} for block in blocks if block]
    if records:
        return records
    listed = host.run(["sacct", "-X", "-n", "-P", "-j", job_id, "-o", "Start,End,NodeList,WorkDir"], env=_PLAIN_TIMES)
    rows = listed.stdout.strip().splitlines() if listed.ok else []
    return [dict(zip(("StartTime", "EndTime", "NodeList", "WorkDir"), row.split("|", 3))) for row in rows]


def _paths(record: dict[str, str], job_id: str) -> list[str]:
    outputs = (record[key].strip().replace("%j", job_id) for key in ("StdOut", "StdErr") if key in record)
    paths = [re.sub(r"%\d*[a-zA-Z]", "*", output) for output in outputs]
    names = (f"*[-_.]{job_id}.*", f"*[-_.]{job_id}_*.*", f"{job_id}.*") if "WorkDir" in record else ()
    return paths + [f"{record['WorkDir']}{folder}/{name}" for folder in ("", "/log*") for name in names]


def is_other_jobs_output(path: str, job_id: str) -> bool:
    match = _OUTPUT_NAME.match(posixpath.basename(path))
    return match is not None and job_id not in (match.group(1), match.group(1).partition("_")[0])


def is_named_after(path: str, job_id: str) -> bool:
    return re.search(rf"(?<!\d){re.escape(job_id)}(?!\d)", path) is not None


def same_job(named: str | None, job_id: str) -> bool:
    """Whether a line that names a job can be about this one. Lines call an array task by a number of its own."""
    return named is None or not job_id.isdigit() or named == job_id
