"""What HCCL needs from the host: free TCP ports, and the settings that every login inherits."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..._base.host import Host

_LISTENER = re.compile(r"^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) \S+ 0A ", re.MULTILINE)
_SETTING = re.compile(r"^\s*(?:export\s+)?(HCCL_(?:CONNECT_TIMEOUT|EXEC_TIMEOUT|IF_BASE_PORT))=[\"']?(\d{1,9})\b", re.M)


@dataclass
class HcclHost:
    listening_ports: list[int] | None = None
    ephemeral_ports: list[int] = field(default_factory=list)  # the first and the last
    reserved_ports: list[list[int]] = field(default_factory=list)  # the first and the last of each range
    settings: dict[str, str] = field(default_factory=dict)


def probe(host: Host) -> HcclHost:
    ipv4, ipv6 = host.read("/proc/net/tcp"), host.read("/proc/net/tcp6") or ""
    reserved = re.findall(r"(\d+)(?:-(\d+))?", host.read("/proc/sys/net/ipv4/ip_local_reserved_ports") or "")
    profiles = ("/etc/environment", "/etc/profile", *host.glob("/etc/profile.d/*.sh"))
    return HcclHost(
        listening_ports=None
        if ipv4 is None
        else sorted({int(port, 16) for port in _LISTENER.findall(f"{ipv4}\n{ipv6}")}),
        ephemeral_ports=list(map(int, re.findall(r"\d+", host.read("/proc/sys/net/ipv4/ip_local_port_range") or ""))),
        reserved_ports=[[int(first), int(last or first)] for first, last in reserved],
        settings=dict(_SETTING.findall("\n".join(host.read(path) or "" for path in profiles))),
    )
