"""The table of `npu-smi info`. Columns and widths change between drivers, so they are found by their headings."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..._base.text import ParseError, clean, excerpt, find, to_float, to_int
from ..._probes.pci import normal_address
from ..base import Accelerator, DeviceProcess

_VERSION = re.compile(r"Version:\s*([^\s|]+)")
_BORDER = re.compile(r"\+[-=+]+\+")
_VALUE = re.compile(r"\d+\s*/\s*\d+|\S+")
_ID = re.compile(r"[0-9]{1,9}")


@dataclass
class MemoryErrors:
    corrected: int  # since the driver was loaded
    uncorrected: int
    isolated_pages: int  # taken out of use after double-bit errors
    pages_to_isolate: int  # taken out of use at the next reset


@dataclass
class Hccs:
    is_healthy: bool
    lanes: list[int]  # in use on each link; 0 for one that is down or not wired


@dataclass
class Npu(Accelerator):
    """One chip. Its `index` is the physical id, which is what hccn_tool takes."""

    card_id: int = 0
    chip_id: int = 0
    logic_id: int | None = None  # as frameworks count
    health: str = ""
    health_codes: list[str] = field(default_factory=list)
    health_details: list[str] = field(default_factory=list)
    power_draw_w: float | None = None
    memory_used_mib: int | None = None
    is_firmware_compatible: bool | None = None  # None if npu-smi did not judge
    firmware_compatibility: str | None = None  # in its words: OK, NOK, UNKNOWN or NOT SUPPORT
    memory_errors: MemoryErrors | None = None
    hccs: Hccs | None = None


@dataclass
class NpuSmiReport:
    version: str | None
    devices: list[Npu]
    lists_processes: bool  # False if the second table is missing, when no process does not mean idle


def parse(text: str) -> NpuSmiReport:
    text = clean(text)
    lines = [line for line in map(str.strip, text.splitlines()) if line.startswith(("|", "+"))]
    start = next((at for at, line in enumerate(lines) if "Health" in line and "NPU" in line), None)
    if start is None:
        raise ParseError(f"not an npu-smi table: {excerpt(text)!r}")
    if not _BORDER.fullmatch(lines[-1]):
        raise ParseError("the npu-smi table is cut short")
    rows = [_cells(line) for line in lines[start:] if line.startswith("|")]
    end = next((at for at, row in enumerate(rows) if "Process id" in row), len(rows))
    devices = _devices(rows[:end])
    return NpuSmiReport(find(_VERSION, text), devices, _add_processes(rows[end + 1 :], devices))


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip("|").split("|")]


def _devices(rows: list[list[str]]) -> list[Npu]:
    if len(rows) < 4 or len(rows) % 2 or any(len(row) != 3 for row in rows) or rows[1][1] != "Bus-Id":
        raise ParseError("the npu-smi table is damaged, or has an unknown layout")
    headings = " ".join((rows[0][2], rows[1][2])).split()
    chips = [_chip(upper, lower, headings) for upper, lower in zip(rows[2::2], rows[3::2])]
    if len(rows[1][0].split()) == 1:  # no column of physical ids
        one_chip_a_card = len({chip.card_id for chip in chips}) == len(chips)
        for position, chip in enumerate(chips):
            chip.index = chip.card_id if one_chip_a_card else position
    if len({chip.index for chip in chips}) < len(chips):
        raise ParseError("the npu-smi table lists a chip twice")
    for chip in chips:
        chip.name = f"NPU{chip.index}"
    return chips


def _chip(upper: list[str], lower: list[str], headings: list[str]) -> Npu:
    card, _space, model = upper[0].partition(" ")
    ids = lower[0].split()
    values = _VALUE.findall(upper[2]) + _VALUE.findall(lower[2])
    if not ids or not all(map(_ID.fullmatch, [card, *ids])) or not upper[1] or len(values) != len(headings):
        raise ParseError(f"a row of the npu-smi table is damaged: {' '.join(upper)[:80]!r}")
    column = {heading.partition("(")[0]: value for heading, value in zip(headings, values)}
    used, _slash, total = (column.get("HBM-Usage") or column.get("Memory-Usage") or "").partition("/")
    return Npu(
        index=int(ids[-1]),
        card_id=int(card),
        chip_id=int(ids[0]),
        model=model.strip() or None,
        health=upper[1],
        pci_address=normal_address(lower[1]),
        power_draw_w=to_float(column.get("Power")),
        temperature_c=to_float(column.get("Temp")),
        memory_mib=to_int(total),
        memory_used_mib=to_int(used),
    )


def _add_processes(rows: list[list[str]], devices: list[Npu]) -> bool:
    """Returns whether every card was accounted for."""
    chips = {(str(chip.card_id), str(chip.chip_id)): chip for chip in devices}
    cards_left = {card for card, _chip_id in chips}
    for row in rows:
        words = row[0].split()
        if len(row) >= 3 and len(words) == 2 and (words[0], words[1]) in chips:
            chips[words[0], words[1]].processes.append(DeviceProcess(to_int(row[1]), row[2]))
            cards_left.discard(words[0])
        elif row[0].startswith("No running processes found"):
            cards_left.discard(words[-1])
    return not cards_left
