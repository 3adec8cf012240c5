"""CANN's `hccl_test`: how it is run, and its table in the terms of nccl-tests."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._base.host import Host
from ..._base.text import ParseError, clean
from ..._parsers import nccl_tests
from ..suite import Suite, Wiring, Workload
from .cann import HOMES, PREFIX

_DEVICES = ("/dev/davinci[0-9]*", "/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
_DRIVER_FILES = (f"{PREFIX}/driver", "/usr/local/dcmi", "/etc/ascend_install.info", "/etc/hccn.conf")
_DEFAULT_BUFFER_MIB = 200
_SPARE_BUFFER_MIB = 64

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


def parse_tables(text: str) -> list[HcclTable]:
    """One table for each communicator, so more than one means that the processes did not find each other."""
    _before, *pieces = _BANNER.split(clean(text))
    if not pieces:
        raise ParseError(f"this is not the output of hccl_test: {' '.join(text[:300].split())[:120]!r}")
    return [_table(int(max_bytes), body) for max_bytes, body in zip(pieces[1::3], pieces[2::3])]


def _table(max_bytes: int, text: str) -> HcclTable:
    text, complaints = _WRONG_RANK.subn("", text)
    rows, failure = _rows(text), _FAILURE.search(text)
    wrong_checks = max(complaints, sum(row.correct is False for row in rows))
    return HcclTable(max_bytes, rows, wrong_checks, failure.group().strip()[:200] if failure else None)


def _rows(text: str) -> list[HcclRow]:
    verdicts = {"success": True, "failed": False}
    rows = [HcclRow(int(size), float(us), float(bw), verdicts.get(check)) for size, us, bw, check in _ROW.findall(text)]
    return [row for row in rows if row.time_us > 0]


def bus_bandwidth_gbytes_s(row: HcclRow, collective: str, ranks: int) -> float:
    """From the time, because the printed algorithm bandwidth is in GB/s in some builds and in GiB/s in others."""
    passes = 2 if collective == "all_reduce" else 1
    return round(row.bytes / row.time_us / 1000 * passes * (ranks - 1) / ranks, 2)


def _parse(text: str, workload: Workload, ranks: int) -> nccl_tests.CollectiveOutput:
    return nccl_tests.CollectiveOutput([_run(table, workload.collective, ranks) for table in parse_tables(text)])


def _run(table: HcclTable, collective: str, ranks: int) -> nccl_tests.CollectiveRun:
    wrong = [None if row.correct is None else int(not row.correct) for row in table.rows]
    all_checked = bool(wrong) and None not in wrong
    return nccl_tests.CollectiveRun(
        collective=collective,
        rows=[
            nccl_tests.CollectiveRow(row.bytes, bus_bandwidth_gbytes_s(row, collective, ranks), wrong=count)
            for row, count in zip(table.rows, wrong)
        ],
        wrong_values=table.wrong_checks if all_checked or table.wrong_checks else None,
        # There is no closing line. Sizes double, so the last one is more than half of the largest.
        complete=bool(table.rows) and table.rows[-1].bytes * 2 > table.max_bytes and not table.failure,
        failure=table.failure,
    )


def _arguments(workload: Workload, _devices_per_process: int) -> list[str]:
    flags = {
        "-p": workload.device_count,
        "-b": workload.min_bytes,
        "-e": workload.max_bytes,
        "-f": 2,
        "-d": "fp32",
        "-n": workload.iterations,
        "-w": workload.warmup_iterations,
        "-c": min(workload.check_iterations, 1),
    }
    return [str(word) for flag in flags.items() for word in flag]


def _run_environment(workload: Workload) -> dict[str, str]:
    # The algorithm can be chosen only between nodes; inside one, HCCL always picks its own.
    algorithm = {"HCCL_ALGO": f"level0:NA;level1:{workload.algorithm.lower()}"} if workload.algorithm else {}
    # A message that outgrows the buffer is slower, so the tool's guide asks for a larger buffer.
    buffer_mib = max((workload.max_bytes >> 20) + _SPARE_BUFFER_MIB, _DEFAULT_BUFFER_MIB)
    return {"HCCL_BUFFSIZE": str(buffer_mib), **algorithm}


def _network_environment(wiring: Wiring) -> dict[str, str]:
    """Data goes through the NPUs' own ports, which need no naming. The host's interface only sets the job up."""
    name = wiring.management_interface
    return {"HCCL_SOCKET_IFNAME": f"={name}", "GLOO_SOCKET_IFNAME": name} if name else {}


def _container_arguments(host: Host) -> list[str]:
    devices = [device for pattern in _DEVICES for device in host.glob(pattern)]
    mounts = [f"{host.path(path)}:{path}:ro" for path in _DRIVER_FILES if host.exists(path)]
    return [*(f"--device={device}" for device in devices), *(f"--volume={mount}" for mount in mounts)]


HCCL_TEST = Suite(
    name="hccl_test",
    how_to_get="build CANN's tools/hccl_test with `make MPI_HOME=... ASCEND_DIR=...`",
    binaries={
        "all_reduce": "all_reduce_test",
        "all_gather": "all_gather_test",
        "reduce_scatter": "reduce_scatter_test",
        "all_to_all": "alltoall_test",
    },
    folders=[f"{home}/tools/hccl_test/bin" for home in HOMES],
    library_folders=[
        *(f"{home}/lib64" for home in HOMES),
        f"{PREFIX}/driver/lib64/common",
        f"{PREFIX}/driver/lib64/driver",
    ],
    arguments=_arguments,
    parse=_parse,
    run_environment=_run_environment,
    network_environment=_network_environment,
    env_file="hccl.env",
    container_arguments=_container_arguments,
    log_file_variable=None,
    device_files=_DEVICES,
    folder_variables={"ASCEND_HOME_PATH": HOMES},
    torch_backend="hccl",
    torch_device="npu",
    torch_extension="torch_npu",
    prints_ranks=False,
    always_needs_mpirun=True,
)
