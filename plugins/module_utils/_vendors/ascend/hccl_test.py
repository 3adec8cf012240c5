"""The table of CANN's `hccl_test` programs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._parsers.text import ParseError, clean

_BANNER = re.compile(r"the minbytes is (\d{1,20}), maxbytes is (\d{1,20})")
_NUMBER = r"(\d{1,20}\.\d{1,20})"
_ROW = re.compile(rf"(?<![\d.])(\d{{1,20}}) *\| *{_NUMBER} *\| *{_NUMBER} *\| *(success|failed|NULL)\b")


@dataclass
class Row:
    bytes: int
    time_us: float
    printed_algbw: float  # headed GB/s, but GiB/s in some builds
    correct: bool | None  # None if nothing was checked


@dataclass
class Table:
    max_bytes: int
    rows: list[Row]


def parse(text: str) -> list[Table]:
    """One table for each communicator, so more than one means that the processes did not find each other."""
    _before, *parts = _BANNER.split(clean(text))
    if not parts:
        raise ParseError(f"this is not the output of hccl_test: {' '.join(text[:300].split())[:120]!r}")
    return [Table(int(max_bytes), _rows(body)) for max_bytes, body in zip(parts[1::3], parts[2::3])]


def _rows(text: str) -> list[Row]:
    verdicts = {"success": True, "failed": False}
    rows = [Row(int(size), float(us), float(bw), verdicts.get(check)) for size, us, bw, check in _ROW.findall(text)]
    return [row for row in rows if row.time_us > 0]
