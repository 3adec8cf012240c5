"""What NCCL or RCCL says about the network under `NCCL_DEBUG=INFO`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterable

from .text import clean, natural_key

_MAX_WARNINGS = 10
_LINE = re.compile(r"([\w.-]{1,255}):\d{1,10}:\d{1,10} \[(-?\d{1,4})\] .{0,200}?NCCL (INFO|WARN) (.*)")
_VERSION = re.compile(r"[NR]CCL version:? (\d[\w.+-]{0,60})")
_NETWORK = re.compile(r"Using network (.{1,60})")
_DEVICE_LIST = re.compile(r"NET/\w+ ?: Using (\[0\].*)")
_LISTED_DEVICE = re.compile(r"\[(\d{1,4})\]([\w.+-]{1,100})")
_CHANNEL = re.compile(r" via NET/([^/]{1,60})/(\d{1,4})(\(\d+\))?(/GDRDMA)?")


@dataclass
class NetworkLog:
    version: str | None = None
    networks: list[str] = field(default_factory=list)
    socket_hosts: list[str] = field(default_factory=list)  # harmless when a run stays inside one host
    net_channels: int = 0
    gdrdma_channels: int = 0
    hosts_without_gdrdma: list[str] = field(default_factory=list)  # they have network channels, and none uses it
    nics: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # host, then GPU index
    warnings: list[str] = field(default_factory=list)


def parse(text: str) -> NetworkLog:
    text = clean(text)
    said: dict[str, list[tuple[str, str, str]]] = {}
    for line in text.split("\n"):
        match = _LINE.search(line[:4000]) if "NCCL " in line else None
        if match:
            said.setdefault(match.group(1), []).append((match.group(2), match.group(3), match.group(4).strip()))
    version = _VERSION.search(text)
    banner = NetworkLog(version.group(1) if version else None)
    return merge([banner, *(_parse_host(host, messages) for host, messages in said.items())])


def merge(logs: Iterable[NetworkLog]) -> NetworkLog:
    """Join the logs of different hosts."""
    joined = NetworkLog()
    for log in logs:
        joined.version = joined.version or log.version
        joined.networks = sorted({*joined.networks, *log.networks})
        joined.socket_hosts += log.socket_hosts
        joined.net_channels += log.net_channels
        joined.gdrdma_channels += log.gdrdma_channels
        joined.hosts_without_gdrdma += log.hosts_without_gdrdma
        joined.nics.update(log.nics)
        joined.warnings = [*joined.warnings, *log.warnings][:_MAX_WARNINGS]
    return joined


def _parse_host(host: str, messages: list[tuple[str, str, str]]) -> NetworkLog:
    log = NetworkLog()
    networks: set[str] = set()
    device_names: dict[str, str] = {}
    chosen: dict[str, set[str]] = {}
    for gpu, level, message in messages:
        network, devices, channel = _NETWORK.match(message), _DEVICE_LIST.match(message), _CHANNEL.search(message)
        if level == "WARN":
            log.warnings.append(f"{host}: {message[:300]}")
        elif network:
            networks.add(network.group(1))
        elif devices:
            # A later list replaces that of a transport which NCCL tried first and gave up.
            device_names = dict(_LISTED_DEVICE.findall(devices.group(1)))
        elif channel:
            networks.add(channel.group(1))
            log.net_channels += 1
            log.gdrdma_channels += bool(channel.group(4))
            # A rank in brackets is another GPU that relays this one's traffic through its own NIC.
            if not channel.group(3):
                chosen.setdefault(gpu, set()).add(channel.group(2))
    log.networks = sorted(networks)
    log.socket_hosts = [host] if "Socket" in networks else []
    log.hosts_without_gdrdma = [host] if log.net_channels and not log.gdrdma_channels else []
    log.warnings = list(dict.fromkeys(log.warnings))
    if chosen:
        log.nics[host] = {
            gpu: sorted((device_names.get(index, f"NET/{index}") for index in chosen[gpu]), key=natural_key)
            for gpu in sorted(chosen, key=natural_key)
        }
    return log
