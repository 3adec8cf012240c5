"""What to collect when the logs leave something open."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from ...module_utils._logs.reader import may_hide_lines
from .._base.node_ranges import compress
from .correlation import Conclusion
from .grouping import group_by
from .job import FailedJob
from .presentation import rank_list
from .silence import find_silence
from .wait_chain import Waits

_FLIGHT_RECORDER = (
    "Next time, set TORCH_NCCL_DESYNC_DEBUG=1, or turn on the flight recorder: TORCH_NCCL_DUMP_ON_TIMEOUT=1 with a "
    "non-zero TORCH_NCCL_TRACE_BUFFER_SIZE (TORCH_FR_BUFFER_SIZE in newer releases). NCCL_DEBUG=INFO adds each rank's "
    "node and device."
)
_ALL_ENTERED = "The dumps show no rank apart from the others, so suspect a device or the network, and test the nodes."
_PLOG = (
    "Collect run/plog, debug/plog and debug/device-N of every rank, from ~/ascend/log or ASCEND_PROCESS_LOG_PATH. On "
    "A2 and A3, HCCL_DIAGNOSE_ENABLE=1 makes timeouts name the rank they waited for."
)
_MAY_BE_HARDWARE = ("job.", "process.", "ascend.", "nccl.", "device.kernel_fault", "dcu.invalid_address")
_ON_THE_FABRIC = ("nccl.", "ofi.", "ascend.", "kernel.", "job.first_collective")
_NODE_NAME = re.compile(r"\w[\w.-]*")
_WHERE = (
    "Name the job's logs with readiness_log_paths, or its Slurm id with readiness_log_slurm_job_id. Logs inside a "
    "container must be on a mounted folder, or be copied out."
)


def collect_next(job: FailedJob, conclusion: Conclusion) -> list[str]:
    if not job.logs.sources:
        return [_WHERE, *_gaps(job)]
    if conclusion.root:
        return list(_about_the_root(job, conclusion))
    advice = list(_gaps(job))
    if job.mixes_runs:
        advice.append("These logs mix several runs. Choose one with readiness_log_since and readiness_log_until.")
    if job.victims and (not conclusion.causes or conclusion.causes[0].confidence == "low" or conclusion.suspects):
        advice += _about_the_waits(job, conclusion)
    if not conclusion.causes:
        advice.append(
            "If the job did fail, check that its error output is among the files read, and add its message to "
            "readiness_log_signatures."
        )
    return advice


def command_that_tests(job: FailedJob, conclusion: Conclusion, inventories: list[str]) -> str | None:
    """For the nodes whose hardware is suspected."""
    signature = conclusion.causes[0].signature if conclusion.causes else None
    is_fabric = signature and signature.owner == "network" and signature.id.startswith(_ON_THE_FABRIC)
    if not signature or not (signature.owner == "hardware" or is_fabric):
        return None
    named = {process.node for process in ([conclusion.root] if conclusion.root else conclusion.suspects)}
    # An address that no node is known by would select nothing, and the desk that holds copies is no node.
    nodes = sorted(
        node
        for node in named
        if node
        and node != "localhost"
        and _NODE_NAME.fullmatch(node)
        and (job.names.node(node) or re.search("[A-Za-z]", node))
    )
    given = [word for source in inventories if all(node in job.logs.hosts for node in nodes) for word in ("-i", source)]
    return shlex.join(["ansible-playbook", "cluster_ready.yml", "--limit", ",".join(nodes), *given]) if nodes else None


def _gaps(job: FailedJob) -> Iterator[str]:
    missing = job.logs.nodes_without_logs
    for reason, nodes in group_by(missing, missing.__getitem__).items():
        if job.logs.sources or job.logs.hosts[nodes[0]].failure:
            yield f"Get the logs of {compress(nodes)} ({reason}), if the job ran there."
    hiding = [entry for entry in job.logs.skipped if may_hide_lines(entry["reason"])]
    if hiding:
        more = f", and {len(hiding) - 1} more" if len(hiding) > 1 else ""
        yield f"Make {hiding[0]['path']} on {hiding[0]['node']} readable ({hiding[0]['reason']}){more}."
    if job.logs.dropped_events:
        yield "Some events went over the cap. Narrow the time window, or raise readiness_log_max_events."


def _about_the_waits(job: FailedJob, conclusion: Conclusion) -> Iterator[str]:
    if conclusion.suspects:
        yield f"Read the last lines and the kernel log of {'; '.join(at.name for at in conclusion.suspects[:8])}."
    awaited = [end.peer_name for end in Waits(job).ends() if end.peer is None]
    if awaited:
        yield f"Get the logs of {'; '.join(awaited[:8])}: the waits lead there, which does not yet make it the root."
    without_logs = find_silence(job).without_logs if job.timeouts else []
    if without_logs and (job.world_size or len(job.victims) > 1):
        yield f"Get the logs of {rank_list(sorted(set(without_logs)))}: without them, silence proves nothing."
    if any(line.id.startswith("ascend.") for line in job.timeouts):
        yield _PLOG
    elif job.said("recorder.dump"):
        dumped = {line.number("rank") for line in job.said("recorder.dump")}
        lacking = [
            rank for rank in range(max(job.world_size or 0, max(job.by_rank, default=-1) + 1)) if rank not in dumped
        ]
        yield (
            f"Get the dumps of {rank_list(lacking)}; a rank that wrote none may have died." if lacking else _ALL_ENTERED
        )
    elif job.said("nccl.watchdog_timeout"):
        yield _FLIGHT_RECORDER
    elif not conclusion.suspects:
        yield "Get every rank's error output, and the launcher's."


def _about_the_root(job: FailedJob, conclusion: Conclusion) -> Iterator[str]:
    node = conclusion.root and conclusion.root.node
    if not node:
        yield "The logs do not say on which node that rank ran. The launcher's output, or NCCL_DEBUG=INFO, does."
        return
    if node in job.logs.nodes_without_logs or node not in job.logs.nodes_with_logs:
        yield f"Get the job's logs and the kernel log of {node}."
    elif conclusion.causes[0].signature.owner == "hardware" or conclusion.causes[0].signature.id.startswith(
        _MAY_BE_HARDWARE
    ):
        scan = job.logs.hosts[node].scan if node in job.logs.hosts else None
        if not (scan and scan.kernel_log_read) and not any(line.node == node for line in job.hardware):
            yield f"Get the kernel log of {node} (`journalctl -k`), for a hardware error behind this."
