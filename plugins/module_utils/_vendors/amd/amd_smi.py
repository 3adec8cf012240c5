"""The JSON of `amd-smi static` and `amd-smi xgmi --link-status`.

Releases differ in what they wrap the GPUs in, any section can be "N/A", and old ones exit with 0 after an error.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any, Iterator

from ..._base.text import ParseError, clean, excerpt, to_int
from ..._probes.pci import normal_address
from ..base import Accelerator

_JSON_START = re.compile(r"^[ \t]*[\[{]\s*[\[{\"]", re.MULTILINE)
_REFUSED_OPTION = re.compile(r"Parameter '.*' is invalid|invalid choice|Command '.*' is (?:invalid|not supported)")
_DEEPEST = 4


@dataclass
class Instinct(Accelerator):
    """The tool gives what identifies it. The rest is from the driver's files."""

    pci_device_id: str | None = None
    runtime_index: int | None = None  # HIP's number for it, which need not be the tool's
    compute_partition: str | None = None
    memory_partition: str | None = None
    performance_level: str | None = None
    memory_temperature_c: float | None = None
    is_too_hot: bool = False  # at a temperature from which it slows itself down
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    firmware: dict[str, str] = field(default_factory=dict)  # of its controllers
    errors: dict[str, list[int]] = field(default_factory=dict)  # by block: the corrected and the uncorrected
    bad_pages: dict[str, int] | None = None  # by state: R is retired, P pending, and F could not be retired
    xgmi_peers: list[str] | None = None  # PCI addresses, as the driver found them when it started
    xgmi_links: list[str] | None = None  # U for each link that is up now, and D for each that is down


@dataclass
class AmdSmiReport:
    driver_version: str | None
    devices: list[Instinct]


def is_refusal(text: str) -> bool:
    """Whether the tool said that it does not have the option."""
    return bool(_REFUSED_OPTION.search(text))


def parse_static(text: str) -> AmdSmiReport:
    entries = list(_entries(_document(text), "asic"))
    if not entries:
        raise ParseError(f"the amd-smi report describes no GPU: {excerpt(text)!r}")
    return AmdSmiReport(_text(entries[0], "driver", "version"), [_gpu(entry) for entry in entries])


def parse_link_status(text: str) -> dict[str, list[str]]:
    """By PCI address, the links that are up or down. Older releases list ports, and newer ones peers."""
    links = {}
    for entry in _entries(_document(text), "link_status"):
        address = normal_address(str(entry.get("bdf")))
        if address:
            links[address] = re.findall(r"\b[UD]\b", str(entry["link_status"]))
    if not links:
        raise ParseError(f"the XGMI status names no GPU: {excerpt(text)!r}")
    return links


def _document(text: str) -> Any:
    """A warning about the user's groups can come first."""
    text = clean(text)
    start = _JSON_START.search(text)
    if start is None:
        raise ParseError(f"not a JSON report of amd-smi: {excerpt(text)!r}")
    try:
        return json.JSONDecoder().raw_decode(text[start.start() :].lstrip())[0]
    except (ValueError, RecursionError):
        raise ParseError("the amd-smi report is cut short or damaged") from None


def _entries(value: Any, key: str, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The GPUs' objects that have `key`. Lists can also hold CPUs and network cards."""
    if isinstance(value, dict) and isinstance(value.get("gpu"), int):
        yield from [value] if key in value else []
    elif isinstance(value, (dict, list)) and depth < _DEEPEST:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _entries(inner, key, depth + 1)


def _text(entry: Any, *path: str) -> str | None:
    for key in path:
        entry = entry.get(key) if isinstance(entry, dict) else None
    entry = entry.get("value") if isinstance(entry, dict) else entry
    return None if entry in (None, "", "N/A") else str(entry).strip()


def _gpu(entry: dict[str, Any]) -> Instinct:
    serial = _text(entry, "board", "product_serial")
    return Instinct(
        name=f"GPU{entry['gpu']}",
        index=entry["gpu"],
        model=_text(entry, "asic", "market_name"),
        pci_address=normal_address(_text(entry, "bus", "bdf") or ""),
        pci_device_id=(_text(entry, "asic", "device_id") or "").lower().replace("0x", "") or None,
        serial=serial if (serial or "").strip("0") else None,
        uuid=_text(entry, "asic", "asic_serial"),
        slot=to_int(_text(entry, "asic", "oam_id")),
        firmware_version=_text(entry, "vbios", "part_number") or _text(entry, "ifwi", "part_number"),
        memory_mib=to_int(_text(entry, "vram", "size")),
    )
