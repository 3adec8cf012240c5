"""Each training NPU has a RoCE port of its own, which the host's kernel does not see. Only `hccn_tool` does."""

from __future__ import annotations

import ipaddress
import re
import time
from dataclasses import dataclass, field
from typing import Callable, Sequence

from ..._base.host import Host
from ..._base.problem import Parsed, Problem, parse_result
from ..._base.process import FAILED, MISSING, TIMED_OUT, CommandResult
from ..base import DeviceProcess
from . import hccn
from .cann import TOOL_FOLDERS

CONFIG = "/etc/hccn.conf"
OWN_TEST_VARIABLE = "GPU_CLUSTER_READINESS_ROCE_TEST"  # in the environment of our own calls of -roce_test

_ROCE_TEST = re.compile(rb"\0-i\0(\d{1,4})\0-roce_test\0")
_TRIES = 3
_BUSY_WAIT_S = 1
# From a board without IPv6, and from a build without it.
_NO_IPV6 = ("does not support IPV6", "Get unknown option")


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
    return [host.command_for("hccn_tool", TOOL_FOLDERS), "-i", str(index), *arguments]


def ping_command(host: Host, port: str, peer: str) -> list[str]:
    query = ("-inet6", "-g", "ipv6_address") if ":" in peer else ("-g", "address")
    return command(host, index_of(port), "-ping", *query, peer)


def foreign_roce_tests(host: Host) -> dict[int, list[DeviceProcess]]:
    """Others' calls of `hccn_tool -roce_test`, by the NPU's index. npu-smi lists none: they run on the NPU's Linux."""
    found: dict[int, list[DeviceProcess]] = {}
    for pid in filter(str.isdigit, host.list_dir("/proc")):
        if host.read(f"/proc/{pid}/comm") != "hccn_tool":
            continue
        # In this order, a call of ours that ends meanwhile has no command line either.
        is_ours = f"{OWN_TEST_VARIABLE}=".encode() in (host.read_bytes(f"/proc/{pid}/environ") or b"")
        call = _ROCE_TEST.search(host.read_bytes(f"/proc/{pid}/cmdline") or b"")
        if call and not is_ours:
            found.setdefault(int(call.group(1)), []).append(DeviceProcess(int(pid), "hccn_tool"))
    return found


def probe(host: Host, indices: Sequence[int]) -> list[NpuPort]:
    reader = _PortReader(host)
    config = hccn.parse_config(host.read(CONFIG) or "")
    ports = [reader.read(index) for index in indices]
    for port in ports:
        port.boot_address = _boot_address(config.get(port.index, {}), ":" in (port.address or ""))
    return ports


def _boot_address(settings: dict[str, str], is_ipv6: bool) -> str | None:
    text = settings.get("IPv6address" if is_ipv6 else "address")
    try:
        return text and str(ipaddress.ip_address(text))  # The file has it as it was typed.
    except ValueError:
        return text


class _PortReader:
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
            ipv6 = ask("address", hccn.parse_address, "-ip", "-inet6")
            # A port has no address only if both families say so.
            port.address = port.address if ipv6 == "" else ipv6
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
            if "please try again" not in (result.stdout + result.stderr).lower():
                break
            time.sleep(_BUSY_WAIT_S)
        if result.problem in (MISSING, TIMED_OUT):
            self.given_up = result
        return _as_answer(result) if result.problem == FAILED else result


def _as_answer(failure: CommandResult) -> CommandResult:
    said = failure.stdout + failure.stderr
    if "-inet6" in failure.argv and any(words in said for words in _NO_IPV6):
        said = hccn.NO_ADDRESS
    is_answer = hccn.NO_ADDRESS in said or hccn.NO_CERTIFICATE in said
    return CommandResult(failure.argv, 0, said) if is_answer else failure
