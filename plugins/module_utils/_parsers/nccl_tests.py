"""The output of nccl-tests and rccl-tests, in every layout since 2019, with whatever a launcher mixes in."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._base.text import ParseError, clean, find, to_float, to_int
from . import nccl_log
from .nccl_log import NetworkLog

_LABEL = re.compile(r"^(?: {0,8}\d{1,7}: |\[\d{1,10},\d{1,7}\] ?<std(?:out|err)>: ?)", re.MULTILINE)
_LOG_LINE = re.compile(r":\d{1,10}:\d{1,10} \[-?\d{1,4}\] NCCL INFO ")
_TOOL_VERSION = re.compile(r"(?:# nccl-tests version|rccl-tests: Version) (\S{1,60})")
_STARTING = re.compile(r"# Collective test starting: (\S{1,60})")
_VALIDATION = re.compile(r"validation: (\d{1,9})")
_RANK = re.compile(
    r"#\s+Rank\s+(\d{1,9})(?:\s+Group\s+(\d{1,9}))?\s+Pid\s+\d+\s+on\s+(\S{1,255})\s+device\s+\d+\s+\[[^\]]*\]\s*(.*)"
)
_ROW = re.compile(r"\s*(\d{1,20})\s+\d{1,20}(?:\s+[a-z]\w*){1,2}\s+(-?\d.*)")
_NUMBER = re.compile(r"\d{1,20}(?:\.\d{1,20})?(?:e[+-]\d{1,2})?")
_OUT_OF_BOUNDS = re.compile(r"# Out of bounds values\s*:\s*(\d{1,20}) (?:OK|FAILED)")
_AVERAGE = re.compile(r"# Avg bus bandwidth\s*:(.+)")
# It ends with NCCL's last warning, which may go on in further lines.
_FAILURE = re.compile(r"([\w.-]{1,255}): Test (?:NCCL|CUDA|HIP) failure \S+ '(.*?)'?\s*$")
_TIMEOUT = re.compile(r"Test timeout \(\d+s\)")


@dataclass
class CollectiveRow:
    bytes: int
    busbw_gbytes_s: float  # out of place
    in_place_busbw_gbytes_s: float | None = None
    wrong: int | None = None


@dataclass
class CollectiveRun:
    collective: str | None = None
    ranks: int = 0
    hosts: int = 0
    groups: int = 0  # communicators; more than one means that NCCL_TESTS_SPLIT_MASK or the like was set
    host_names: list[str] = field(default_factory=list)
    model: str | None = None
    check_iterations: int | None = None
    rows: list[CollectiveRow] = field(default_factory=list)
    size_reduced: bool = False  # the largest size asked for did not fit in memory
    average_busbw_gbytes_s: float | None = None
    out_of_bounds: int | None = None
    wrong_values: int | None = None  # None if nothing was checked
    complete: bool = False
    failure: str | None = None
    failed_hosts: list[str] = field(default_factory=list)


@dataclass
class CollectiveOutput:
    runs: list[CollectiveRun] = field(default_factory=list)
    log: NetworkLog = field(default_factory=NetworkLog)
    version: str | None = None


def parse(text: str) -> CollectiveOutput:
    """A run that was cut short is returned with `complete` false. Raises ParseError if there is no run and no log."""
    text = _LABEL.sub("", clean(text))
    lines = text.split("\n")
    host_names = {match.group(3) for match in map(_RANK.match, lines) if match}
    table, log_lines = _separate(lines, host_names)
    reader = _RunReader()
    for line in table:
        reader.read(line[:4000])
    output = CollectiveOutput(reader.finish(), nccl_log.parse("\n".join(log_lines)), find(_TOOL_VERSION, text))
    if not output.runs and output.log == NetworkLog():
        raise ParseError("this is not the output of nccl-tests: it has no header and no NCCL log line")
    return output


def _separate(lines: list[str], host_names: set[str]) -> tuple[list[str], list[str]]:
    """Rows are written in three pieces, and an INFO line may land between them. Mend those rows."""
    table, log, piece = [], [], ""
    for line in lines:
        match = _LOG_LINE.search(line)
        if not match:
            table.append(piece + line)
            log.append(line)
            piece = ""
            continue
        before = line[: match.start()]
        starts = range(max(0, len(before) - 255), len(before))
        start = next((at for at in starts if before[at:] in host_names), 0)
        if line.startswith(" "):
            piece = (piece + line[:start])[:4000]
        log.append(line[start:])
    return table, log


class _RunReader:
    def __init__(self) -> None:
        self._runs: list[CollectiveRun] = []
        self._ranks: list[dict[str, tuple[str, str]]] = []  # for each run: rank to group and host
        self._announced: str | None = None
        self._columns: list[str] = []

    def read(self, line: str) -> None:
        starting = _STARTING.match(line)
        if starting:
            self._announced = starting.group(1)
        elif line.startswith("# nThread "):
            self._runs.append(CollectiveRun(self._announced, check_iterations=to_int(find(_VALIDATION, line))))
            self._ranks.append({})
            self._announced = None
        elif self._runs and line.startswith("#"):
            self._read_comment(self._runs[-1], line)
        elif self._runs:
            self._read_row(self._runs[-1], line)
            _read_failure(self._runs[-1], line)

    def finish(self) -> list[CollectiveRun]:
        for run, ranks in zip(self._runs, self._ranks):
            run.ranks = len(ranks)
            run.groups = len({group for group, _host in ranks.values()})
            run.host_names = list(dict.fromkeys(host for _group, host in ranks.values()))
            run.hosts = len(run.host_names)
            run.failed_hosts = list(dict.fromkeys(_host_at_end(it, run.host_names) for it in run.failed_hosts))
            run.complete = bool(run.rows) and None not in (run.out_of_bounds, run.average_busbw_gbytes_s)
            run.wrong_values = _wrong_values(run)
        return self._runs

    def _read_comment(self, run: CollectiveRun, line: str) -> None:
        rank, out_of_bounds, average = _RANK.match(line), _OUT_OF_BOUNDS.match(line), _AVERAGE.match(line)
        if rank:
            self._ranks[-1][rank.group(1)] = (rank.group(2) or "0", rank.group(3))
            run.model = run.model or rank.group(4).strip() or None
        elif out_of_bounds:
            # Copies of a build without MPI print into each other, and a clean one must not hide a bad one.
            run.out_of_bounds = (run.out_of_bounds or 0) + int(out_of_bounds.group(1))
        elif average:
            run.average_busbw_gbytes_s = to_float(average.group(1))
        elif line.startswith("# Reducing maxBytes"):
            run.size_reduced = True
        elif line.split()[1:3] == ["size", "count"]:
            self._columns = line.split()

    def _read_row(self, run: CollectiveRun, line: str) -> None:
        row = _ROW.match(line)
        if not row or not {"algbw", "busbw"}.issubset(self._columns):
            return
        cells = row.group(2).split()["root" in self._columns :]
        # From the time on, each cell has its heading. Some releases add columns after either placement.
        headings = self._columns[self._columns.index("algbw") - 1 :]
        places = [at for at, heading in enumerate(headings) if heading == "busbw"]
        if not places or len(cells) <= places[-1] + 1:
            return
        speeds = [_number(cells[at]) for at in places]
        if speeds[0] is None:
            return
        # Before 2.13 this column held the largest deviation, which is no count.
        wrong_cells = [cells[at + 1] for at in places] if "#wrong" in headings else []
        counts = [count for count in map(_number, wrong_cells) if count is not None]
        in_place = speeds[1] if len(speeds) > 1 else None
        run.rows.append(CollectiveRow(int(row.group(1)), speeds[0], in_place, int(sum(counts)) if counts else None))


def _read_failure(run: CollectiveRun, line: str) -> None:
    if "Test " not in line:
        return
    failure, timeout = _FAILURE.search(line), _TIMEOUT.search(line)
    if failure:
        run.failure = run.failure or failure.group(2)
        run.failed_hosts.append(failure.group(1))
    elif timeout:
        run.failure = run.failure or timeout.group()


def _host_at_end(text: str, host_names: list[str]) -> str:
    """A failure is printed straight after the last cell of the row that was being measured."""
    return max((name for name in host_names if text.endswith(name)), key=len, default=text)


def _wrong_values(run: CollectiveRun) -> int | None:
    counted = [row.wrong for row in run.rows if row.wrong is not None]
    if not counted and not run.out_of_bounds and (run.check_iterations == 0 or run.out_of_bounds is None):
        return None
    return max(sum(counted), run.out_of_bounds or 0)


def _number(cell: str) -> float | None:
    cell = cell.rstrip("*")  # rccl-tests marks a bad value
    return float(cell) if _NUMBER.fullmatch(cell) else None
