"""Narrows a diagnosis to the nodes of one Slurm job. The others may have been running, and failing, other jobs."""

from __future__ import annotations

import re
from dataclasses import replace

from ...module_utils._logs.slurm import is_named_after
from .._base.node_ranges import expand
from .gathering import HostLogs


def hosts_of_job(hosts: dict[str, HostLogs], job_id: str | None) -> dict[str, HostLogs]:
    """The job's nodes, and any other host that holds its output. All hosts if Slurm names none of them."""
    known = [host.listing["slurm_job"] for host in hosts.values() if host.listing and host.listing["slurm_job"]]
    entries = re.split(r",(?![^\[]*\])", known[0]["nodes"]) if known else []
    allocated = {_short(name) for entry in entries for name in expand(entry)} - {""}
    members = {
        name: host
        for name, host in hosts.items()
        if not allocated.isdisjoint({_short(name), _short((host.listing or {}).get("hostname") or "")})
    }
    if not members or not job_id:
        return hosts
    seen = {file["path"] for host in members.values() if host.listing for file in host.listing["files"]}
    for name, host in hosts.items():
        if name not in members and host.listing:
            files = [
                at for at in host.listing["files"] if is_named_after(at["path"], job_id) and at["path"] not in seen
            ]
            members.update({name: replace(host, listing={**host.listing, "files": files})} if files else {})
    return members


def _short(name: str) -> str:
    return name.partition(".")[0]
