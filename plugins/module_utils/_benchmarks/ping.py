"""Pings over a rail: iputils from an adapter's interface, or the vendor's tool from an accelerator's own port."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Sequence

from .._base.host import Host
from .._base.process import TIMED_OUT, CommandResult
from .._base.text import ParseError, clean, excerpt
from .._vendors.interface import OwnPorts

ANSWERED = "answered"
ONLY_SMALL = "only_small"  # small packets come back, and full-size ones do not
SILENT = "silent"
NOT_SENT = "not_sent"

# A ping is done in about a second, but a vendor's tool may wait for ever for an address that does not answer.
TIMEOUT_S = 15
_SMALL_BYTES = 56
_SUMMARY = re.compile(r"^(\d{1,9}) packets transmitted, (\d{1,9}) received,", re.MULTILINE)


@dataclass
class Ping:
    device: str
    peer: str
    interface: str | None = None
    address: str | None = None
    payload_bytes: int | None = None


@dataclass
class PingOutcome:
    state: str
    command: str
    reason: str | None = None  # why nothing was sent


def parse_received(text: str) -> int:
    summary = _SUMMARY.search(clean(text))
    if summary is None or not int(summary.group(1)):
        raise ParseError(f"no ping was sent: {excerpt(text)!r}")
    return int(summary.group(2))


def _outcome(result: CommandResult) -> PingOutcome:
    """Read the summary, not the exit code, which one lost packet changes. The first packet may wait for ARP."""
    try:
        return PingOutcome(ANSWERED if parse_received(result.stdout) else SILENT, result.command)
    except ParseError as error:
        return PingOutcome(NOT_SENT, result.command, result.reason or str(error))


def _iputils(ping: Ping, payload_bytes: int | None) -> list[str]:
    # RoCE finds its route by both the interface and the source address, so both are given.
    sources = [word for source in (ping.interface, ping.address) if source for word in ("-I", source)]
    size = str(payload_bytes or _SMALL_BYTES)
    return ["ping", "-n", "-q", "-c", "3", "-i", "0.2", "-W", "2", "-M", "do", "-s", size, *sources, ping.peer]


def from_interfaces(host: Host, pings: Sequence[Ping]) -> list[PingOutcome]:
    results = host.run_all([_iputils(ping, ping.payload_bytes) for ping in pings], TIMEOUT_S)
    outcomes = [_outcome(result) for result in results]
    lost = [(ping, outcome) for ping, outcome in zip(pings, outcomes) if outcome.state == SILENT]
    for (_ping, outcome), small in zip(lost, host.run_all([_iputils(ping, None) for ping, _ in lost], TIMEOUT_S)):
        if _outcome(small).state == ANSWERED:
            outcome.state = ONLY_SMALL
    return outcomes


def from_own_ports(host: Host, ports: OwnPorts, pings: Sequence[Ping]) -> list[PingOutcome]:
    """Ping one at a time, since a second caller makes the tool fail, and stop after one that cannot be killed."""
    outcomes: list[PingOutcome] = []
    for ping in pings:
        result = host.run(ports.ping_command(host, ping.device, ping.peer), TIMEOUT_S)
        if result.problem == TIMED_OUT and result.returncode is None:
            return outcomes + [PingOutcome(NOT_SENT, result.command, result.reason)] * (len(pings) - len(outcomes))
        outcomes.append(PingOutcome(SILENT, result.command) if result.problem == TIMED_OUT else _outcome(result))
    return outcomes
