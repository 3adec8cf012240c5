"""The node's own NVMe drives, and their health as nvme-cli reads it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from .._base.host import Host
from .._base.problem import Problem, parse_result
from .._base.text import ParseError, excerpt, natural_key

_CLASS = "/sys/class/nvme"


@dataclass
class DriveHealth:
    critical_warning: int  # a set of bits
    used_percent: int
    media_errors: int


@dataclass
class Drive:
    name: str
    model: str | None = None
    serial: str | None = None
    state: str | None = None
    health: DriveHealth | None = None  # None without nvme-cli, or for a drive that does not say
    problem: Problem | None = None
    firmware_version: str | None = None
    pci_address: str | None = None


def probe(host: Host) -> list[Drive]:
    """Not those reached over a network."""
    names = sorted((it for it in host.list_dir(_CLASS) if re.fullmatch(r"nvme\d+", it)), key=natural_key)
    drives = [_described(host, name) for name in names if host.read(f"{_CLASS}/{name}/transport") == "pcie"]
    asked = [drive for drive in drives if drive.state == "live"] if host.is_privileged and host.which("nvme") else []
    answers = host.run_all([["nvme", "smart-log", f"/dev/{drive.name}", "--output-format=json"] for drive in asked])
    for drive, answer in zip(asked, answers):
        problems: list[Problem] = []
        drive.health = parse_result(answer, parse_health, drive.name, problems)
        drive.problem = next(iter(problems), None)
    return drives


def _described(host: Host, name: str) -> Drive:
    files = ("model", "serial", "state", "firmware_rev", "address")
    model, serial, state, firmware, address = (host.read(f"{_CLASS}/{name}/{file}") for file in files)
    return Drive(name, model, serial, state, firmware_version=firmware, pci_address=address)


def parse_health(text: str) -> DriveHealth:
    """Some releases print the warning as an object, and large counters as text."""
    try:
        log = json.loads(text)
        warning = log["critical_warning"]
        value = warning["value"] if isinstance(warning, dict) else warning
        return DriveHealth(int(value), int(log["percent_used"]), int(log["media_errors"]))
    except (ValueError, LookupError, TypeError):
        raise ParseError(f"not a SMART log: {excerpt(text)!r}") from None
