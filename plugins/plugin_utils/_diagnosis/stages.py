"""Stages of the role `diagnose`. Nodes list their logs first, so that a shared file is read by only one of them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...module_utils._logs.catalog.shipped import SHIPPED
from ...module_utils._logs.signature import parse_signatures
from .._base.lines import join_lines
from .._engine.masking import Masker
from .._model.calls import Answered, Call, Failed
from .._model.run import Decision, Node, Run
from .._options.log_rules import module_options
from .._report.publishing import publication
from .._store import folder
from . import console, html
from .document import diagnose
from .gathering import HostLogs, gather
from .reading_plan import ReadingPlan, plan_reading
from .slurm_scope import hosts_of_job

LISTING = Call("job_logs", dict, "list_logs", root_optional=True)
SCAN = Call("job_logs", dict, "scan_logs", root_optional=True)
_COMMANDS_IN_A_CALL = 4
_UNKNOWN_JOB = (
    "Neither scontrol nor sacct told of job {}, so logs were chosen by name only. Check that they are this job's, or "
    "give readiness_log_paths and a time window."
)


@dataclass
class _Search:
    hosts: dict[str, HostLogs] = field(default_factory=dict)
    plan: ReadingPlan = field(default_factory=ReadingPlan)


def list_logs(run: Run) -> Decision:
    for node in run.nodes.values():
        _send(node, LISTING, paths=node.options.log_paths, list_only=True)
    return Decision()


def share_out(run: Run) -> Decision:
    hosts = {name: _host_logs(node) for name, node in run.nodes.items()}
    hosts = hosts_of_job(hosts, run.options.log_slurm_job_id)
    listings = {name: host.listing for name, host in hosts.items() if host.listing}
    is_only_host = len(run.nodes) + len(run.not_selected) == 1
    plan = plan_reading(listings, run.options.log_layout, is_only_host)
    for name, files in plan.files.items():
        node = run.nodes[name]
        _send(
            node,
            SCAN,
            files=list(files),
            kernel_log=name not in plan.folders,
            signatures=run.options.log_signatures,
            max_events=node.options.log_max_events * max(1, len(plan.nodes_served[name])),
        )
        hosts[name].listing = {**listings[name], "files": []}
    run.start(_Search(hosts, plan))
    return Decision()


def conclude(run: Run) -> Decision:
    progress = run.state(_Search)
    hosts, plan = progress.hosts, progress.plan
    for name in plan.files:
        answer = run.nodes[name].receive(SCAN)
        scan = answer.value if isinstance(answer, Answered) else None
        hosts[name] = replace(hosts[name], scan=scan, failure=_failure(answer) if scan is None else None)
    document = diagnose(gather(hosts, plan, parse_signatures(run.options.log_signatures, SHIPPED)))
    document["logs"]["not_live"] = [name for name, node in run.nodes.items() if node.options.root != "/"]
    job_id = run.options.log_slurm_job_id
    if job_id and not any(host.listing and host.listing["slurm_job"] for host in hosts.values()):
        document["collect_next"].insert(0, _UNKNOWN_JOB.format(job_id))
    masker = Masker.of(run)
    document = masker.document(document)

    def write_into(target: Path) -> None:
        masker.write(target / "diagnosis.json", json.dumps(document, indent=1) + "\n")
        masker.write(target / "diagnosis.html", html.render(document))
        folder.link_last_report(target)

    stored = folder.store(run.options.report_dir, run.started_at, write_into)
    place = f"  Report      {stored.folder / 'diagnosis.html'}" if stored.folder else ""
    summary = join_lines(filter(None, [console.summary(document), place, stored.problem]))
    return Decision(summary, publication(run, stored, status=document["status"]))


def _send(node: Node, call: Call[Any], **args: object) -> None:
    takes_s = node.options.log_scan_timeout_s + _COMMANDS_IN_A_CALL * node.options.probe_timeout
    node.send(call, {**module_options(node.options), **args}, takes_s)


def _failure(answer: object) -> str:
    return f"{answer.kind.replace('_', ' ')}: {answer.reason}" if isinstance(answer, Failed) else "not asked"


def _host_logs(node: Node) -> HostLogs:
    answer = node.receive(LISTING)
    if not isinstance(answer, Answered):
        return HostLogs(failure=_failure(answer), address=node.connection_address)
    reply = answer.reply
    # The node read its clock at some moment of the call.
    error_s = (reply.received_at - reply.sent_at) / 2
    offset_s = reply.result["finished_at"] - reply.sent_at - error_s
    offset_s = offset_s if abs(offset_s) > error_s else 0.0
    return HostLogs(reply.result, clock_offset_s=offset_s, clock_error_s=2 * error_s, address=node.connection_address)
