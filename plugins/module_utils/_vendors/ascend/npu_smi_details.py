"""The other queries of `npu-smi info`: -m, and -t board, health, ecc, hccs and topo."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..._base.text import ParseError, clean, to_int
from .npu_smi import Hccs, MemoryErrors

_MAPPING = re.compile(r"^[ \t]*(\d{1,9})[ \t]+(\d{1,9})[ \t]+(\d{1,9})[ \t]+\S", re.MULTILINE)
_CHIP_NAME = re.compile(r"(?:NPU|Phy-ID)(\d{1,4})")
_LINK = re.compile(r"X|HCCS|HCCS_SW|SIO|UB|PIX|PXB|PHB|SYS|NA")


@dataclass
class ChipIds:
    card_id: int
    chip_id: int
    logic_id: int


@dataclass
class Board:
    driver_version: str
    firmware_version: str | None
    compatibility: str | None
    serial: str | None
    pci_vendor_id: str | None
    pci_device_id: str | None


@dataclass
class Health:
    status: str
    codes: list[str]
    details: list[str]


@dataclass
class NpuTopology:
    links: dict[str, dict[str, str]]
    cpu_affinity: dict[str, str] = field(default_factory=dict)


def parse_mapping(text: str) -> list[ChipIds]:
    """A card's management controller has no logic id, and is left out."""
    chips = [ChipIds(*map(int, row)) for row in _MAPPING.findall(clean(text))]
    if "Chip Logic ID" not in text or not chips:
        raise ParseError("npu-smi listed no chip ids")
    return chips


def _fields(text: str) -> list[tuple[str, str]]:
    """Whole `key : value` lines. One without a key continues the key above it."""
    fields: list[tuple[str, str]] = []
    for line in clean(text).split("\n")[:-1]:
        key, colon, value = (part.strip() for part in line.partition(":"))
        if colon and value not in ("", "NA") and (key or fields):
            fields.append((key or fields[-1][0], value))
    return fields


def parse_board(text: str) -> Board:
    fields = dict(_fields(text))
    if "Software Version" not in fields or "Chip Count" not in fields:
        raise ParseError("the board report of npu-smi is missing or cut short")
    others = ("Firmware Version", "Compatibility", "Serial Number", "PCI Vendor ID", "PCI Device ID")
    return Board(fields["Software Version"], *map(fields.get, others))


def parse_health(text: str) -> Health:
    fields = _fields(text)
    status = dict(fields).get("Health Status")
    if status is None:
        raise ParseError("npu-smi gave no health status")
    codes = [code for key, value in fields if key == "Error Code" for code in value.split()]
    return Health(status, codes, [value for key, value in fields if key == "Error Information"])


def parse_ecc(text: str) -> dict[int, MemoryErrors]:
    """By chip id, HBM and DDR together. A chip's id follows its counts; a card of one chip may give none."""
    if "Failed to query npu chip" in text:  # The exit status is that of the last chip only.
        raise ParseError("npu-smi could not read the memory error counts of a chip")
    if "Single-bit Error Count" in text:
        return _ecc_of_310(text)
    chips: dict[int, MemoryErrors] = {}
    counts: list[tuple[str, int | None]] = []
    for key, value in _fields(text):
        if key.startswith(("HBM ", "DDR ")):
            counts.append((key[4:], to_int(value)))
        elif key == "Chip ID" and counts:
            chips[to_int(value) or 0], counts = _memory_errors(counts), []
    if counts and "Chip Count" in text:
        raise ParseError("the memory error counts of npu-smi are cut short")
    if counts or not chips:
        chips[len(chips)] = _memory_errors(counts)
    return chips


def _ecc_of_310(text: str) -> dict[int, MemoryErrors]:
    """A 310 isolates no pages, and its id comes before its counts."""
    keys = ("Chip ID", "Single-bit Error Count", "Double-bit Error Count")
    chips = re.findall("".join(rf"{key} *: (\d{{1,20}})\n\s*" for key in keys), clean(text))
    if len(chips) != text.count("Chip ID"):
        raise ParseError("the memory error counts of npu-smi are cut short")
    return {int(chip): MemoryErrors(int(single), int(double), 0, 0) for chip, single, double in chips}


def _memory_errors(counts: list[tuple[str, int | None]]) -> MemoryErrors:
    needed = ("Single Bit Error Count", "Double Bit Error Count", "Double Bit Isolated Pages Count")
    names = [name for name, count in counts if count is not None]
    if len({names.count(name) for name in needed}) > 1 or needed[0] not in names:
        raise ParseError("the memory error counts of npu-smi are missing or cut short")
    wanted = (*needed, "Double Bit Next-Isolated Pages Count")
    return MemoryErrors(*(sum(count or 0 for name, count in counts if name == key) for key in wanted))


def parse_hccs(text: str) -> Hccs:
    fields = dict(_fields(text))
    status = fields.get("hccs health status")
    lanes = re.fullmatch(r"\[((?: *\d\b)+) *\]", fields.get("hccs lane mode", ""))
    if status not in ("OK", "NOK") or lanes is None:
        raise ParseError("the HCCS report of npu-smi is missing or cut short")
    return Hccs(status == "OK", list(map(int, lanes.group(1).split())))


def parse_topology(text: str) -> NpuTopology:
    rows = [line.split() for line in clean(text).splitlines()]
    rows = [row for row in rows if row and _CHIP_NAME.fullmatch(row[0])]
    if not rows:
        raise ParseError("no NPU matrix in the output")
    names = {column: _CHIP_NAME.sub(r"NPU\1", column) for column in rows[0] if _CHIP_NAME.fullmatch(column)}
    affinity_at = len(names) + sum(column.startswith("NIC") for column in rows[0])
    topology = NpuTopology({})
    for name, *cells in rows[1:]:
        if name in names and len(cells) >= len(names) and all(map(_LINK.fullmatch, cells[: len(names)])):
            topology.links[names[name]] = dict(zip(names.values(), cells))
            if cells[affinity_at:]:
                topology.cpu_affinity[names[name]] = cells[affinity_at]
    # A cut can turn the last HCCS_SW into HCCS, or leave the header alone, and the legend shows that there was none.
    if len(topology.links) < len(names) or "Legend" not in text:
        raise ParseError("the NPU matrix is cut short or damaged")
    return topology
