"""`nvidia-smi nvlink -s` and `-e`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Mapping

from ..._base.text import ParseError, clean

_GPU = re.compile(r"GPU (\d{1,4}): (.*?) \(UUID: [^)]*\)")
_LINK = re.compile(r"Link (\d{1,4}): (?:(\d{1,6}(?:\.\d+)?) GB/s|<inactive>)")
_COUNTER = re.compile(r"Link (\d{1,4}): ([^:]+): (.+)")
_NOT_COUNTED = re.compile(r"N/A|not supported", re.IGNORECASE)

# The counters that DCGM's health watch reads, up to NVLink 4 and from NVLink 5. The rest are traffic, rates, and what
# a healthy link has before its error correction.
FAILED_RECOVERIES = "link recovery failed events"
CORRECTED_COUNTERS = (
    "replay errors",
    "crc errors",
    "crc flit errors",
    "crc data errors",
    "data crc errors",
    "effective errors",
)
_ERROR_COUNTERS = {
    *(FAILED_RECOVERIES, *CORRECTED_COUNTERS, "recovery errors", "link recovery successful events", "symbol errors"),
    *("malformed packet errors", "buffer overrun errors", "local link integrity errors"),
    *("rx errors", "rx remote errors", "rx general errors"),
}


@dataclass
class GpuNvlinks:
    name: str
    model: str
    rates_gbytes_s: list[float] = field(default_factory=list)  # one for each active link
    inactive: list[int] = field(default_factory=list)
    all_inactive: bool = False  # said in one sentence, with no line for each link


@dataclass
class LinkErrors:
    gpu: str
    link: int
    counter: str
    count: int


def parse(text: str) -> list[GpuNvlinks]:
    """A GPU without NVLink may print nothing at all."""
    gpus: list[GpuNvlinks] = []
    lines = [line.strip() for line in clean(text).splitlines() if line.strip()]
    for line in lines:
        gpu, link = _GPU.fullmatch(line), _LINK.fullmatch(line)
        if gpu:
            gpus.append(GpuNvlinks(f"GPU{gpu.group(1)}", gpu.group(2)))
        elif link and gpus and link.group(2):
            gpus[-1].rates_gbytes_s.append(float(link.group(2)))
        elif link and gpus:
            gpus[-1].inactive.append(int(link.group(1)))
        elif gpus and "all links are inactive" in line.lower():
            gpus[-1].all_inactive = True
        elif re.match(r"Link\b|GPU \d", line):
            raise ParseError(f"the NVLink status is cut short or damaged: {line[:80]!r}")
    if lines and not gpus and not any("NVLink" in line or "WARN" in line.upper() for line in lines):
        raise ParseError(f"not an NVLink status: {lines[0][:80]!r}")
    return gpus


def parse_errors(text: str, active: Mapping[str, int]) -> list[LinkErrors] | None:
    """None where the driver counts nothing. `active` has the number of links that each GPU must show."""
    counts: list[LinkErrors] = []
    uncounted, name = set(), ""
    for line in map(str.strip, clean(text).splitlines()):
        gpu, counter = _GPU.fullmatch(line), _COUNTER.fullmatch(line)
        if gpu:
            name = f"GPU{gpu[1]}"
        elif counter and counter[2].lower() in _ERROR_COUNTERS and re.fullmatch(r"[0-9]{1,20}", counter[3]):
            counts.append(LinkErrors(name, int(counter[1]), counter[2].lower(), int(counter[3])))
        elif _NOT_COUNTED.search(line):
            uncounted.add(name)
    for name, expected in active.items():
        listed = len({count.link for count in counts if count.gpu == name})
        if listed < expected and (listed or not uncounted & {name, ""}):
            raise ParseError(f"the NVLink error counters show {listed} of the {expected} links of {name}")
    return [count for count in counts if count.count] if counts else None
