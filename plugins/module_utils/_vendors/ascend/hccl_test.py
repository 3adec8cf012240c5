"""The table of CANN's `hccl_test` programs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._base.text import ParseError, clean

_BANNER = re.compile(r"the minbytes is (\d{1,20}), maxbytes is (\d{1,20})")
_NUMBER = r"(\d{1,20}\.\d{1,20})"
_ROW = re.compile(rf"(?<![\d.])(\d{{1,20}}) *\| *{_NUMBER} *\| *{_NUMBER} *\| *(success|failed|NULL)\b")
# The table is rank 0's alone. Any rank with wrong values says so in a line that ends like a row.
_WRONG_RANK = re.compile(r"check result failed(?:, \d+ *\|[ \d.|]+failed)?")
# The program exits with 0 after these.
_FAILURE = re.compile(r"(?:acl|hccl) interface return err.*|hccl_op_base execute failed|memory allocation error")


@dataclass
class HcclRow:
    bytes: int
    time_us: float
    printed_algbw: float  # headed GB/s, but GiB/s in some builds
    correct: bool | None  # None if nothing was checked


@dataclass
class HcclTable:
    max_bytes: int
    rows: list[HcclRow]
    wrong_checks: int  # of any rank
    failure: str | None


def parse(text: str) -> list[HcclTable]:
    """One table for each communicator, so more than one means that the processes did not find each other."""
    _before, *parts = _BANNER.split(clean(text))
    if not parts:
        raise ParseError(f"this is not the output of hccl_test: {' '.join(text[:300].split())[:120]!r}")
    return [_table(int(max_bytes), body) for max_bytes, body in zip(parts[1::3], parts[2::3])]


def _table(max_bytes: int, text: str) -> HcclTable:
    text, complaints = _WRONG_RANK.subn("", text)
    rows, failure = _rows(text), _FAILURE.search(text)
    wrong_checks = max(complaints, sum(row.correct is False for row in rows))
    return HcclTable(max_bytes, rows, wrong_checks, failure.group().strip()[:200] if failure else None)


def _rows(text: str) -> list[HcclRow]:
    verdicts = {"success": True, "failed": False}
    rows = [HcclRow(int(size), float(us), float(bw), verdicts.get(check)) for size, us, bw, check in _ROW.findall(text)]
    return [row for row in rows if row.time_us > 0]
