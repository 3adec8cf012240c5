"""`mlxlink --json`: the adapter's own opinion of its cable."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from .._base.text import ParseError, clean, to_int

BAD_SIGNAL = 15  # a status opcode

_STRAY_LINE = re.compile(r"^(-[WEI]-|[A-Z][A-Za-z]+:).*$", re.MULTILINE)
# From mlxlink_ui.cpp and mlxlink_commander.cpp of Mellanox/mstflint.
_NOT_SERVED = re.compile(r"Device is not supported|FW Version \S+ is not supported")


@dataclass
class Cable:
    state: str
    speed: str | None
    width: str | None
    status_opcode: int
    recommendation: str | None
    raw_bit_error_rate: float | None


def parse(text: str) -> Cable:
    text = _STRAY_LINE.sub("", clean(text))
    try:
        output = json.JSONDecoder().raw_decode(text, text.index("{"))[0]["result"]["output"]
        link, advice = output["Operational Info"], output["Troubleshooting Info"]
        opcode = to_int(str(advice["Status Opcode"]))
        if opcode is None:
            raise ValueError("no status opcode")
        return Cable(
            state=str(link["State"]),
            speed=link.get("Speed"),
            width=link.get("Width"),
            status_opcode=opcode,
            recommendation=advice.get("Recommendation"),
            raw_bit_error_rate=_rate(output.get("Physical Counters and BER Info", {}).get("Raw Physical BER")),
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ParseError(f"not a complete mlxlink report ({error})") from None


def is_whole(text: str) -> bool:
    try:
        return parse(text).raw_bit_error_rate is not None
    except ParseError:
        return False


def is_refusal(text: str) -> bool:
    """Whether the tool says that it does not serve this adapter, as opposed to failing on it."""
    return bool(_NOT_SERVED.search(text))


def _rate(value: object) -> float | None:
    try:
        return float(str(value))
    except ValueError:
        return None
