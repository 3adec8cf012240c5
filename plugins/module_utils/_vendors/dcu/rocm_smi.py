"""What `hy-smi`, and Hygon's and AMD's `rocm-smi`, print: the table, the JSON, the topology and the health check."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ..._base.text import ParseError, clean, excerpt, to_float, to_int
from ..._probes.pci import normal_address
from ..base import Accelerator

_CARD = re.compile(r"card(\d{1,4})")
_CARD_LABEL = r"[DH]CU\[(\d{1,4})\]"  # newer drivers say HCU for DCU
_LINK_KEY = re.compile(r"link type between drm devices (\d{1,4}) and (\d{1,4})")
_TABLE_START = re.compile(r"(DCU|HCU|GPU|Device)\s.*\bTemp\b.*\bPerf\b")
_REMARK = re.compile(r"\([^()]*\)")
_TEMPERATURE = re.compile(r"\d+(\.\d+)?\W?[Cc]|N/A")


@dataclass
class Dcu(Accelerator):
    pci_device_id: str | None = None
    performance_level: str | None = None
    mode: str | None = None
    power_draw_w: float | None = None
    power_limit_w: float | None = None
    junction_temperature_c: float | None = None
    memory_temperature_c: float | None = None
    health: str | None = None
    corrected_errors: int | None = None
    uncorrected_errors: int | None = None


@dataclass
class DcuSmiReport:
    driver_version: str | None
    devices: list[Dcu]
    links: dict[str, dict[str, str]] | None = None


@dataclass
class DcuTopology:
    links: dict[str, dict[str, str]]  # PCIE, or the name of a direct link
    peer_access: dict[str, dict[str, bool]]
    numa_nodes: dict[str, int]


def parse(text: str) -> DcuSmiReport:
    text = clean(text)
    start = re.search(r"^[ \t]*\{", text, re.MULTILINE)
    return _parse_json(text[start.end() - 1 :]) if start else _parse_table(text)


def _parse_json(text: str) -> DcuSmiReport:
    try:
        document, _end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        raise ParseError("the JSON report is cut short or damaged") from None
    cards = {int(key[4:]): _fields(value) for key, value in document.items() if _CARD.fullmatch(key)}
    if not cards or not all(cards.values()):
        raise ParseError("the JSON report describes no card")
    system = _fields(document.get("system"))
    links: dict[str, dict[str, str]] = {}
    for key, link in system.items():
        for one, other in _LINK_KEY.findall(key):
            links.setdefault(f"DCU{one}", {})[f"DCU{other}"] = link
            links.setdefault(f"DCU{other}", {})[f"DCU{one}"] = link
    return DcuSmiReport(
        system.get("driver version"), [_card(index, cards[index]) for index in sorted(cards)], links or None
    )


def _fields(entry: Any) -> dict[str, str]:
    """The case of keys changes between releases."""
    items = entry.items() if isinstance(entry, dict) else ()
    return {key.lower(): str(value).strip() for key, value in items if value not in ("", "N/A", None)}


def _card(index: int, fields: dict[str, str]) -> Dcu:
    def first(*keys: str) -> str | None:
        return next((fields[key] for key in keys if key in fields), None)

    memory_bytes = to_int(first("vram total memory (b)"))
    used_bytes = to_int(first("vram total used memory (b)"))
    return Dcu(
        name=f"DCU{index}",
        index=index,
        model=first("card series", "device name"),
        # Hygon may add the module's slot after the address.
        pci_address=normal_address((first("pci bus") or "").partition(" ")[0]),
        pci_device_id=(first("device id", "gpu id") or "").lower().replace("0x", "") or None,
        serial=first("serial number"),
        uuid=first("unique id"),
        firmware_version=first("vbios version"),
        memory_mib=to_int(first("vram total memory (mib)")) if memory_bytes is None else memory_bytes >> 20,
        memory_used_mib=to_int(first("vram total used memory (mib)")) if used_bytes is None else used_bytes >> 20,
        temperature_c=to_float(first("temperature (sensor edge) (c)", "temperature (sensor junction) (c)")),
        junction_temperature_c=to_float(first("temperature (sensor junction) (c)")),
        memory_temperature_c=to_float(first("temperature (sensor mem) (c)", "temperature (sensor memory) (c)")),
        performance_level=first("performance level"),
        power_draw_w=to_float(first("average graphics package power (w)", "current socket graphics package power (w)")),
        power_limit_w=to_float(first("max graphics package power (w)")),
    )


def _parse_table(text: str) -> DcuSmiReport:
    lines = [line.strip() for line in text.splitlines()]
    start = next((at for at, line in enumerate(lines) if _TABLE_START.match(line)), None)
    if start is None:
        raise ParseError(f"not a hy-smi or rocm-smi report: {excerpt(text)!r}")
    if "End of" not in text:
        raise ParseError("the table is cut short")
    headings = _REMARK.sub("", re.sub(r"\[Model : Revision\]", "", lines[start])).split()
    # AMD puts several values, joined by commas, under one heading.
    rows = [re.sub(r",\s+", ",", line).split() for line in lines[start + 1 :] if re.match(r"\d{1,4}\s", line)]
    if not rows or any(len(row) != len(headings) for row in rows):
        raise ParseError("the table is damaged, or has an unknown layout")
    return DcuSmiReport(None, [_row(int(row[0]), dict(zip(headings, row))) for row in rows])


def _row(index: int, column: dict[str, str]) -> Dcu:
    if not _TEMPERATURE.fullmatch(column.get("Temp", "")):
        raise ParseError(f"the row of card {index} is damaged")
    return Dcu(
        name=f"DCU{index}",
        index=index,
        temperature_c=to_float(column["Temp"]),
        performance_level=column.get("Perf"),
        mode=column.get("Mode"),
        power_draw_w=to_float(column.get("AvgPwr") or column.get("Power")),
        power_limit_w=to_float(column.get("PwrCap")),
    )


def parse_topology(text: str) -> DcuTopology:
    text = clean(text)
    if "End of" not in text:
        raise ParseError("the topology is missing or cut short")
    access = _matrix(text, "Link accessible between", "TRUE|FALSE")
    return DcuTopology(
        links=_matrix(text, "Link Type between", r"None|[A-Z]+"),
        peer_access={card: {peer: cell == "TRUE" for peer, cell in row.items()} for card, row in access.items()},
        numa_nodes={
            f"DCU{card}": int(node) for card, node in re.findall(rf"{_CARD_LABEL}\s*: Numa Node:\s*(\d{{1,4}})", text)
        },
    )


def _matrix(text: str, title: str, cell: str) -> dict[str, dict[str, str]]:
    """Without its diagonal."""
    block = text.partition(title)[2].partition("\n=")[0]
    rows = [
        re.sub(_CARD_LABEL, r"DCU\1", line).split()
        for line in block.splitlines()
        if re.match(rf"\s*{_CARD_LABEL}", line)
    ]
    names = rows[0] if rows else []
    whole = all(len(row) == len(names) + 1 and all(re.fullmatch(cell, value) for value in row[1:]) for row in rows[1:])
    if not names or not whole or [row[0] for row in rows[1:]] != names:
        raise ParseError(f"the topology has no whole matrix under '{title}'")
    return {row[0]: {peer: value for peer, value in zip(names, row[1:]) if peer != row[0]} for row in rows[1:]}


def parse_health(text: str) -> dict[int, str]:
    rows = re.findall(rf"{_CARD_LABEL}\s*:\s*Bus Id\s*:\s*\S+\s+:\s*(\w+)\s", clean(text))
    if not rows:
        raise ParseError("the health check named no card")
    return {int(index): status for index, status in rows}
