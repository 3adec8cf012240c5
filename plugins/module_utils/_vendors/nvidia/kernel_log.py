"""Xid and SXid errors in the kernel log."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Iterable

from ..._base.text import clean
from ..._probes.pci import normal_address

FELL_OFF_THE_BUS = 79

# Under MIG the address is followed by the instances (the driver's kernel_rc.c).
_ERROR = re.compile(r"\b(S?Xid) \((?:PCI:)?([0-9a-fA-F:.]+)(?: GPU-C?I:\d+)*\): (\d{1,6}),\s*(.*)")
_LOST_GPU = re.compile(r"NVRM: (?:The NVIDIA )?GPU (?:at )?([0-9a-fA-F]{4}:[0-9a-fA-F:.]+\d)")
_PROCESS = re.compile(r"pid=[^,]*,\s*(name=[^,]*,\s*)?")
_SEVERITY = re.compile(r"\b(Non-?fatal|Fatal)\b", re.IGNORECASE)


@dataclass
class DriverError:
    """All lines with one code from one device."""

    kind: str  # Xid from a GPU, SXid from an NVSwitch
    code: int
    pci_address: str | None
    message: str  # the latest line that says something
    lines: int = 0
    fatal_events: int = 0
    non_fatal_events: int = 0


def parse(text: str) -> list[DriverError]:
    errors: dict[tuple[str, int, str | None], DriverError] = {}
    lost_gpu = None
    for line in clean(text).splitlines():
        named = _LOST_GPU.search(line) if "NVRM" in line else None
        lost_gpu = named.group(1) if named else lost_gpu
        match = _ERROR.search(line) if "Xid" in line else None
        if match:
            kind, address, code, message = match.groups()
        elif "fallen off the bus" in line and lost_gpu:
            kind, address, code, message = "Xid", lost_gpu, str(FELL_OFF_THE_BUS), "GPU has fallen off the bus."
        else:
            continue
        key = (kind, int(code), normal_address(address))
        _add_line(errors.setdefault(key, DriverError(*key, message="")), _PROCESS.sub("", message, 1)[:240])
    return list(errors.values())


def parse_overlapping(texts: Iterable[str]) -> list[DriverError]:
    """Join copies of one log, of which each can lack lines that another has. The last has the latest message."""
    merged: dict[tuple[str, int, str | None], DriverError] = {}
    for error in (error for text in texts for error in parse(text)):
        key = (error.kind, error.code, error.pci_address)
        other = merged.get(key, error)
        error.lines = max(error.lines, other.lines)
        error.fatal_events = max(error.fatal_events, other.fatal_events)
        error.non_fatal_events = max(error.non_fatal_events, other.non_fatal_events)
        merged[key] = error
    return list(merged.values())


def _add_line(error: DriverError, message: str) -> None:
    severity = _SEVERITY.search(message)
    error.lines += 1
    if severity and severity.group().lower() == "fatal":
        error.fatal_events += 1
    elif severity:
        error.non_fatal_events += 1
    # An SXid names its severity and cause on its first line; the lines after it are register dumps.
    if severity or error.kind == "Xid" or not error.message:
        error.message = message
