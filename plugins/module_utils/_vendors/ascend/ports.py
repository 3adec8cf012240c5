"""Each training NPU has a RoCE port of its own, which the host's kernel does not see. Only `hccn_tool` does."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Callable, Sequence

from ..._host import Host
from ..._problem import Parsed, Problem, parse_result
from ..._process import MISSING, TIMED_OUT, CommandResult
from . import hccn
from .cann import PREFIX

CONFIG = "/etc/hccn.conf"

_TRIES = 3
_BUSY_WAIT_S = 1


@dataclass
class NpuPort:
    name: str  # that of its NPU
    index: int
    link: str | None = None
    address: str | None = None  # with its prefix length; "" if none is set
    net_health: str | None = None
    rate_gbits_s: float | None = None
    tls_enabled: bool | None = None
    history: hccn.LinkHistory | None = None
    boot_address: str | None = None  # from /etc/hccn.conf
    problems: list[Problem] = field(default_factory=list)  # subjects are the names above


def index_of(name: str) -> int:
    return int(name[len("NPU") :])


def command(host: Host, index: int, *arguments: str) -> list[str]:
    tool = "hccn_tool" if host.which("hccn_tool") else host.which("hccn_tool", [f"{PREFIX}/driver/tools"])
    return [tool or "hccn_tool", "-i", str(index), *arguments]


def probe(host: Host, indices: Sequence[int]) -> list[NpuPort]:
    reader = _Reader(host)
    config = hccn.parse_config(host.read(CONFIG) or "")
    ports = [reader.read(index) for index in indices]
    for port in ports:
        port.boot_address = config.get(port.index, {}).get("address")
    return ports


class _Reader:
    """Asks one question at a time, since the tool refuses a second caller, and none after a hang."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.given_up: CommandResult | None = None

    def read(self, index: int) -> NpuPort:
        port = NpuPort(f"NPU{index}", index)

        def ask(subject: str, parse: Callable[[str], Parsed], *query: str) -> Parsed | None:
            return parse_result(self._run(index, query), parse, subject, port.problems)

        port.link = ask("link", hccn.parse_link, "-link")
        port.address = ask("address", hccn.parse_address, "-ip")
        if not port.address:
            ipv6 = parse_result(self._run(index, ("-ip", "-inet6")), hccn.parse_address, "address", [])
            port.address = ipv6 or port.address
        port.net_health = ask("net_health", hccn.parse_net_health, "-net_health")
        port.rate_gbits_s = ask("rate_gbits_s", hccn.parse_speed_gbits_s, "-speed")
        port.tls_enabled = ask("tls_enabled", hccn.parse_tls, "-tls")
        port.history = ask("history", hccn.parse_link_history, "-link_stat")
        return port

    def _run(self, index: int, query: Sequence[str]) -> CommandResult:
        if self.given_up:
            return self.given_up
        for _try in range(_TRIES):
            result = self.host.run(command(self.host, index, *query, "-g"))
            if "is busy" not in result.stdout + result.stderr:
                break
            time.sleep(_BUSY_WAIT_S)
        if result.problem in (MISSING, TIMED_OUT):
            self.given_up = result
        elif "no ip was preset" in result.stdout.lower():
            result.problem = None  # an answer, whatever the exit code
        return result
