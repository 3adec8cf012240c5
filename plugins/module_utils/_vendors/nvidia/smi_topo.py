"""The matrices of `nvidia-smi topo -m` and `topo -p2p`, raw or pasted with spaces for tabs."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..._base.text import ParseError, clean

_GPU = re.compile(r"GPU\d+")
_LINK = re.compile(r"X|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|C2C")
_PEER_STATUS = re.compile(r"X|OK|CNS|GNS|TNS|NS|DR|U")
_NIC_LEGEND = re.compile(r"^\s*(NIC\d+):\s*(\S+)", re.MULTILINE)
_AFFINITY_HEADER = re.compile(r"CPU Affinity|NUMA Affinity|GPU NUMA ID")


@dataclass
class GpuTopology:
    gpus: list[str]
    nics: list[str]
    links: dict[str, dict[str, str]]
    cpu_affinity: dict[str, str | None] = field(default_factory=dict)
    numa_affinity: dict[str, str | None] = field(default_factory=dict)


def parse(text: str) -> GpuTopology:
    text = clean(text)
    header, columns, rows = _matrix(text, _LINK)
    legend = dict(_NIC_LEGEND.findall(text))
    unnamed = [column for column in columns if re.fullmatch(r"NIC\d+", column) and column not in legend]
    if unnamed:
        raise ParseError(f"the topology is cut short: no legend for {unnamed[0]}")
    names = [legend.get(column, column) for column in columns]
    topology = GpuTopology(
        gpus=[name for name in names if _GPU.fullmatch(name)],
        nics=[name for name in names if not _GPU.fullmatch(name)],
        links={legend.get(row, row): dict(zip(names, line.split()[1:])) for row, line in rows.items()},
    )
    for gpu in topology.gpus:
        separator = "\t" if "\t" in rows[gpu] else None
        cells = map(str.strip, rows[gpu].strip().split(separator)[1 + len(columns) :])
        topology.cpu_affinity[gpu] = next(cells, None) or None
        # A short cell is padded with a second tab.
        topology.numa_affinity[gpu] = next(filter(None, cells), None) if "NUMA Affinity" in header else None
    return topology


def parse_peer_access(text: str) -> dict[str, dict[str, str]]:
    _header, columns, rows = _matrix(clean(text), _PEER_STATUS)
    return {row: dict(zip(columns, line.split()[1:])) for row, line in rows.items()}


def _matrix(text: str, cell: re.Pattern[str]) -> tuple[str, list[str], dict[str, str]]:
    """The header line, the column names and each row's line. Every GPU's row is there and whole."""
    lines = [line for line in text.splitlines() if line.strip()]
    header = next((line for line in lines if line.split()[0] == "GPU0" and "X" not in line.split()), None)
    if header is None:
        raise ParseError("no GPU matrix in the output")
    columns = _AFFINITY_HEADER.split(header)[0].split()
    rows = {}
    for line in lines:
        name, *cells = line.split()
        if name in columns and len(cells) >= len(columns) and all(map(cell.fullmatch, cells[: len(columns)])):
            rows[name] = line
    missing = [column for column in columns if _GPU.fullmatch(column) and column not in rows]
    if missing:
        raise ParseError(f"the matrix is cut short or damaged: no whole row for {missing[0]}")
    return header, columns, rows
