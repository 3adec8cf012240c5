"""`hy-smi --showtopo` and `--healthcheck`. Newer drivers say HCU for DCU."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._base.text import ParseError, clean

_CARD = r"[DH]CU\[(\d{1,4})\]"


@dataclass
class DcuTopology:
    links: dict[str, dict[str, str]]  # PCIE, or the name of a direct link
    peer_access: dict[str, dict[str, bool]]
    numa_nodes: dict[str, int]


def parse_topology(text: str) -> DcuTopology:
    text = clean(text)
    if "End of" not in text:
        raise ParseError("the topology is missing or cut short")
    access = _matrix(text, "Link accessible between", "TRUE|FALSE")
    return DcuTopology(
        links=_matrix(text, "Link Type between", r"None|[A-Z]+"),
        peer_access={card: {peer: cell == "TRUE" for peer, cell in row.items()} for card, row in access.items()},
        numa_nodes={
            f"DCU{card}": int(node) for card, node in re.findall(rf"{_CARD}\s*: Numa Node:\s*(\d{{1,4}})", text)
        },
    )


def _matrix(text: str, title: str, cell: str) -> dict[str, dict[str, str]]:
    """Without its diagonal."""
    block = text.partition(title)[2].partition("\n=")[0]
    rows = [re.sub(_CARD, r"DCU\1", line).split() for line in block.splitlines() if re.match(rf"\s*{_CARD}", line)]
    names = rows[0] if rows else []
    whole = all(len(row) == len(names) + 1 and all(re.fullmatch(cell, value) for value in row[1:]) for row in rows[1:])
    if not names or not whole or [row[0] for row in rows[1:]] != names:
        raise ParseError(f"the topology has no whole matrix under '{title}'")
    return {row[0]: {peer: value for peer, value in zip(names, row[1:]) if peer != row[0]} for row in rows[1:]}


def parse_health(text: str) -> dict[int, str]:
    rows = re.findall(rf"{_CARD}\s*:\s*Bus Id\s*:\s*\S+\s+:\s*(\w+)\s", clean(text))
    if not rows:
        raise ParseError("the health check named no card")
    return {int(index): status for index, status in rows}
