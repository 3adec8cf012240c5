"""The locked-memory limit, separately for each way that a job can start."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from .._base.host import Host
from .._base.problem import Problem, parse_result
from .._base.text import ParseError, clean
from .activity import SLURM_FOLDERS
from .processes import find_processes

UNLIMITED = -1
SCHEDULER_DAEMONS = ("slurmd", "pbs_mom", "sbatchd")
CONTAINER_DAEMONS = ("dockerd", "containerd")

_LIMIT_LINE = re.compile(r"^[ \t]*\*\s+(soft|hard|-)\s+memlock\s+(unlimited|infinity|-1|\d+)", re.MULTILINE)
_PROPAGATION = re.compile(r"^PropagateResourceLimits(Except|) *= *(.*?) *$", re.MULTILINE)
_PROCESS_LIMIT = re.compile(r"^Max locked memory\s+(unlimited|\d+)\s+(unlimited|\d+)", re.MULTILINE)


@dataclass
class MemlockFacts:
    """Limits in KiB, or UNLIMITED. None where nothing sets one."""

    login_soft_kib: int | None = None
    login_hard_kib: int | None = None
    login_source: str | None = None  # the last file that sets it for everyone
    daemons_kib: dict[str, int] = field(default_factory=dict)
    docker_default_kib: int | None = None
    slurm_propagates: bool | None = None  # whether a job gets its submit host's limit, up to slurmd's
    problems: list[Problem] = field(default_factory=list)


def probe(host: Host) -> MemlockFacts:
    facts = read_limits(host)
    if "slurmd" in facts.daemons_kib:
        config = host.run([host.which("scontrol", SLURM_FOLDERS) or "scontrol", "show", "config"])
        facts.slurm_propagates = parse_result(config, _is_propagated, "slurm_propagates", facts.problems)
    return facts


def read_limits(host: Host) -> MemlockFacts:
    """What the node knows without asking Slurm's controller."""
    facts = MemlockFacts(docker_default_kib=_docker_default(host))
    # pam_limits reads the files in this order, and a later line wins.
    for path in ["/etc/security/limits.conf", *host.glob("/etc/security/limits.d/*.conf")]:
        for kind, value in _LIMIT_LINE.findall(host.read(path) or ""):
            limit = int(value) if value.isdigit() else UNLIMITED
            facts.login_source = path
            if kind != "hard":
                facts.login_soft_kib = limit
            if kind != "soft":
                facts.login_hard_kib = limit
    for name, pid in find_processes(host, *SCHEDULER_DAEMONS, *CONTAINER_DAEMONS).items():
        match = _PROCESS_LIMIT.search(host.read(f"/proc/{pid}/limits") or "")
        if match:
            facts.daemons_kib[name] = int(match.group(1)) // 1024 if match.group(1).isdigit() else UNLIMITED
    return facts


def _is_propagated(config: str) -> bool:
    """As parse_rlimits in Slurm's src/common/slurm_rlimits_info.c. Exceptions, if any are set, decide alone."""
    lists: dict[str, str] = dict(_PROPAGATION.findall(clean(config)))
    if len(lists) != 2:
        raise ParseError("scontrol did not print PropagateResourceLimits and PropagateResourceLimitsExcept")
    has_exceptions = lists["Except"] != "(null)"
    names = re.split(r"[,\s]+", lists["Except" if has_exceptions else ""])
    return bool({"ALL", "MEMLOCK", "RLIMIT_MEMLOCK"}.intersection(names)) != has_exceptions


def _docker_default(host: Host) -> int | None:
    try:
        limit = int(json.loads(host.read("/etc/docker/daemon.json") or "")["default-ulimits"]["memlock"]["Soft"])
    except (ValueError, KeyError, TypeError):
        return None
    return UNLIMITED if limit < 0 else limit // 1024
