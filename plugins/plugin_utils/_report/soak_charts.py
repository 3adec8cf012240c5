"""Where the lines of the soak's charts go."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._base.clock import length
from .._model.report_types import BandRecord, Report
from .._model.soaks import FIGURES
from .charts import BOTTOM, HEIGHT, LEFT, RIGHT, TOP, WIDTH, round_spacing
from .figures import soak_line

_TIME_STEPS_S = (
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    900,
    1800,
    *(3600 * hours for hours in (1, 2, 4, 6, 12, 24, 48, 120)),
)
_MOST_TICKS = 6


@dataclass
class TimeChart:
    title: str
    caption: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    band: str
    line: str
    outliers: list[tuple[str, list[str]]]  # each name with its line, in pieces where samples are missing
    width: int = WIDTH
    height: int = HEIGHT
    left: int = LEFT
    right: int = RIGHT


@dataclass
class SoakSection:
    heading: str
    nodes: list[str]
    charts: list[TimeChart]
    flat: list[str]  # the titles of the counters that stayed at 0, and so have no chart


def sections(document: Report) -> Iterator[SoakSection]:
    for pool, content in document["pools"].items():
        for soak in content.get("soaks", ()):
            bands = {name: band for name, band in soak["figures"].items() if name in FIGURES}
            drawn = {name: band for name, band in bands.items() if any(_values(band))}
            charts = [_chart(*FIGURES[name], band, soak["step_s"]) for name, band in drawn.items()]
            flat = [FIGURES[name][0] for name in bands if name not in drawn]
            yield SoakSection(soak_line(pool, soak), content["nodes"], charts, flat)


def _values(band: BandRecord) -> list[float]:
    lines = (band["low"], band["median"], band["high"], *band["outliers"].values())
    return [value for line in lines for value in line if value is not None]


def _chart(title: str, unit: str, band: BandRecord, step_s: float) -> TimeChart:
    values, span_s = _values(band), max(1, len(band["median"]) - 1) * step_s
    # The axis does not start at 0, or a fade of a few percent could not be seen.
    spacing = round_spacing(max(max(values) - min(values), max(values) / 10) / 4)
    first, last = int(min(values) // spacing), int(max(values) // spacing) + 1
    every_s = next((it for it in _TIME_STEPS_S if span_s / it <= _MOST_TICKS), span_s)

    def x(seconds: float) -> float:
        return round(LEFT + seconds / span_s * (RIGHT - LEFT), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (value / spacing - first) / (last - first) * (BOTTOM - TOP), 1)

    def points(line: Sequence[float | None]) -> list[str | None]:
        return [None if it is None else f"{x(at * step_s)},{y(it)}" for at, it in enumerate(line)]

    def pieces(line: Sequence[float | None]) -> list[str]:
        """A single missing sample is bridged, since the tools are read less often than a short soak has steps."""
        kept = [it for it, before in zip(points(line), [0, *line], strict=False) if it or before is None]
        return [" ".join(filter(None, piece)) for is_line, piece in itertools.groupby(kept, bool) if is_line]

    more = f"; {band['more_outliers']} more outliers are within the band" if band["more_outliers"] else ""
    return TimeChart(
        f"{title}, {unit}",
        f"The median, and the band from the lowest to the highest{more}",
        x_ticks=[(x(at * every_s), length(at * every_s)) for at in range(int(span_s // every_s) + 1)],
        y_ticks=[(y(count * spacing), f"{count * spacing:g}") for count in range(first, last + 1)],
        band=" ".join(filter(None, [*points(band["high"]), *reversed(points(band["low"]))])),
        line=" ".join(filter(None, points(band["median"]))),
        outliers=[(name, pieces(line)) for name, line in band["outliers"].items()],
    )
