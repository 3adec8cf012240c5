"""Where the lines of the bandwidth charts go."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from .._model.evidence import proofs
from .._model.report_types import CollectiveRecord, Report
from .figures import pass_mark
from .wording import counted

WIDTH, HEIGHT = 540, 230
LEFT, RIGHT, TOP, BOTTOM = 44, 516, 12, 206
_MAX_LABELS = 8
_WITHIN = "benchmark.node_collective"
_ACROSS_NODES = f"{proofs.POOL_CHECK} benchmark.domain_collective"


@dataclass
class Chart:
    title: str
    caption: str
    nodes: list[str]
    checks: str  # those that judge its figures
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[tuple[float, float, str]]
    line: str
    band: str  # from the slowest result to the fastest
    pass_mark: tuple[float, str] | None
    width: int = WIDTH
    height: int = HEIGHT
    left: int = LEFT
    right: int = RIGHT


def charts(document: Report) -> Iterator[Chart]:
    for pool, content in document["pools"].items():
        across: dict[tuple[str, int, int | None, int | None], list[CollectiveRecord]] = {}
        for position, result in enumerate(filter(_has_curve, content["collectives"])):
            # The slices of a merge share a chart.
            key = (result["operation"], result["nodes"], result["ranks"], None if document["merge"] else position)
            if result["operation"].startswith(proofs.IN_DOMAIN):
                key = ("all_reduce within a domain", result["nodes"], result["ranks"], None)
            across.setdefault(key, []).append(result)
        for (operation, nodes, ranks, _position), results in across.items():
            spread = f": median and range of {len(results)} runs" if len(results) > 1 else ""
            yield _chart(
                f"{operation} across {counted(nodes, 'node')}",
                f"Pool {pool}, {ranks} ranks{spread}{_by(results)}",
                results,
                content["nodes"],
                _ACROSS_NODES,
            )
        within: dict[str, list[tuple[str, CollectiveRecord]]] = {}
        for name in content["nodes"]:
            for own in filter(_has_curve, document["nodes"][name]["measurements"]["collectives"]):
                within.setdefault(own["operation"], []).append((name, own))
        for operation, measured in within.items():
            names, results = [name for name, _own in measured], [own for _name, own in measured]
            spread = f": median and range of {len(results)} nodes" if len(results) > 1 else ""
            yield _chart(f"{operation} within a node", f"Pool {pool}{spread}{_by(results)}", results, names, _WITHIN)


def _by(results: list[CollectiveRecord]) -> str:
    programs = sorted({program for result in results if (program := result.get("program"))})
    return f"; measured by {' and '.join(programs)}" if programs else ""


def _has_curve(result: CollectiveRecord) -> bool:
    return any(size > 0 for size, _figure in result["curve"])


def _chart(title: str, caption: str, results: list[CollectiveRecord], nodes: list[str], checks: str) -> Chart:
    by_size: dict[int, list[float]] = {}
    for size, figure in sorted(point for result in results for point in result["curve"] if point[0] > 0):
        by_size.setdefault(size, []).append(figure)
    sizes = list(by_size)
    mark = max(result["pass_mark_gbytes_s"] or 0 for result in results)
    spacing = round_spacing(max(mark, *map(max, by_size.values())) / 4)
    ticks = int(max(mark, *map(max, by_size.values())) * 1.05 / spacing) + 1

    def x(size: int) -> float:
        share = math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0]) if len(sizes) > 1 else 0.5
        return round(LEFT + share * (RIGHT - LEFT), 1)

    def y(figure: float) -> float:
        return round(BOTTOM - figure / (ticks * spacing) * (BOTTOM - TOP), 1)

    middle = [(size, median(figures)) for size, figures in by_size.items()]
    outline = [(size, max(by_size[size])) for size in sizes] + [(size, min(by_size[size])) for size in reversed(sizes)]
    line, band = (" ".join(f"{x(size)},{y(figure)}" for size, figure in points) for points in (middle, outline))
    return Chart(
        title,
        caption,
        nodes,
        checks,
        x_ticks=[(x(size), _bytes(size)) for size in sizes[:: -math.ceil(len(sizes) / _MAX_LABELS)]],
        y_ticks=[(y(count * spacing), f"{count * spacing:g}") for count in range(ticks + 1)],
        points=[(x(size), y(figure), f"{_bytes(size)}: {figure:.1f} GB/s") for size, figure in middle],
        line=line,
        band=band,
        pass_mark=(y(mark), f"{pass_mark(results)}; for large messages") if mark else None,
    )


def round_spacing(at_least: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(at_least, 0.01)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= at_least)


def _bytes(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, 3)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"
