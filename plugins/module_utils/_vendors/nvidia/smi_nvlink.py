"""`nvidia-smi nvlink -s`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..._parsers.text import ParseError, clean

_GPU = re.compile(r"GPU (\d{1,4}): (.*?) \(UUID: [^)]*\)")
_LINK = re.compile(r"Link (\d{1,4}): (?:(\d{1,6}(?:\.\d+)?) GB/s|<inactive>)")


@dataclass
class GpuNvlinks:
    name: str
    model: str
    rates_gbytes_s: list[float] = field(default_factory=list)  # one for each active link
    inactive: list[int] = field(default_factory=list)
    all_inactive: bool = False  # said in one sentence, with no line for each link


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
