"""Processors, NUMA nodes and frequency policies."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._base.host import Host
from .._base.text import find

_CPUS = "/sys/devices/system/cpu"


@dataclass
class PolicyGroup:
    """Policies with the same values. A large server has hundreds, and they seldom differ."""

    names: list[str]
    driver: str | None
    governor: str | None
    available_governors: list[str]
    energy_preference: str | None
    limit_mhz: int | None
    max_mhz: int | None


@dataclass
class CpuFacts:
    model: str | None = None
    count: int | None = None
    numa_nodes: dict[str, str] = field(default_factory=dict)  # node number to CPU list
    policies: list[PolicyGroup] = field(default_factory=list)


def probe(host: Host) -> CpuFacts:
    cpuinfo = host.read("/proc/cpuinfo") or ""
    online = expand_cpu_list(host.read(f"{_CPUS}/online") or "")
    return CpuFacts(
        model=find(r"^model name\s*:\s*(.+)$", cpuinfo, re.MULTILINE),
        count=len(online) or len(re.findall(r"^processor\s*:", cpuinfo, re.MULTILINE)) or None,
        numa_nodes={
            folder.rpartition("node")[2]: host.read(f"{folder}/cpulist") or ""
            for folder in host.glob("/sys/devices/system/node/node[0-9]*")
        },
        policies=read_policies(host),
    )


def read_policies(host: Host) -> list[PolicyGroup]:
    # Old kernels have no policy folders.
    folders = host.glob(f"{_CPUS}/cpufreq/policy[0-9]*") or host.glob(f"{_CPUS}/cpu[0-9]*/cpufreq")
    groups: dict[str, PolicyGroup] = {}
    for folder in folders:
        if _has_online_cpu(host, folder):
            values = _read_policy(host, folder)
            name = next(part for part in reversed(folder.split("/")) if part != "cpufreq")
            groups.setdefault(repr(values), values).names.append(name)
    return list(groups.values())


def policy_folder(name: str) -> str:
    return f"{_CPUS}/cpufreq/{name}" if name.startswith("policy") else f"{_CPUS}/{name}/cpufreq"


def _read_policy(host: Host, folder: str) -> PolicyGroup:
    return PolicyGroup(
        names=[],
        driver=host.read(f"{folder}/scaling_driver"),
        governor=host.read(f"{folder}/scaling_governor"),
        available_governors=(host.read(f"{folder}/scaling_available_governors") or "").split(),
        energy_preference=host.read(f"{folder}/energy_performance_preference"),
        limit_mhz=_mhz(host.read_int(f"{folder}/scaling_max_freq")),
        max_mhz=_mhz(host.read_int(f"{folder}/cpuinfo_max_freq")),
    )


def _has_online_cpu(host: Host, folder: str) -> bool:
    """Whether the policy can be read. That of an offline CPU stays in sysfs, but refuses every read."""
    return not host.exists(f"{folder}/affected_cpus") or bool(host.read(f"{folder}/affected_cpus"))


def _mhz(khz: int | None) -> int | None:
    return None if khz is None else khz // 1000


def expand_cpu_list(text: str) -> list[int]:
    ranges = re.findall(r"(\d{1,5})(?:-(\d{1,5}))?", text)
    return [cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)]
