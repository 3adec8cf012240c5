"""`ib_write_bw` between two NPUs' own ports. `hccn_tool` runs it on the device, where it outlives its caller."""

from __future__ import annotations

import contextlib
import time
from typing import Mapping, Sequence

from ..._base.host import Host
from ..._base.jobs import Job
from ..._base.paths import RUN_DIR
from ..._base.process import FAILED, CommandResult, Running
from ..rail_tool import BandwidthTool, PairPlan, RailEnd, Runner
from . import ports

# HCCL's own, for which a site's switches are set up.
_DEFAULT_TRAFFIC_CLASS = 132
_SLOWEST_PORT_BYTES_S = 100e9 / 8
_FEWEST_WRITES, _MOST_WRITES = 5, 20000
_LARGEST_GROWN_BYTES = 8 << 20  # where the tool's own sweep of sizes ends
_ROLES = ("server", "client")
_OCCUPIED = "Roce perftest is doing"
# What the tool says, and the options that are then given up, one at a time. The two ends need not agree on these.
_REFUSALS = {"enough memory to perform": ("-tclass",), "Get unknown option": ("-S", "-tclass")}


def _roce_test(host: Host, plan: PairPlan, index: int, *arguments: object) -> list[str]:
    tool, *rest = ports.command(host, index, "-roce_test", *map(str, arguments))
    return [plan.executable or tool, *rest]


def _amount(plan: PairPlan) -> tuple[int, int]:
    """The size and number of writes that come nearest to the plan's duration without exceeding it."""
    total_bytes, size = plan.duration_s * _SLOWEST_PORT_BYTES_S, plan.message_bytes
    while size * _MOST_WRITES < total_bytes and 2 * size <= _LARGEST_GROWN_BYTES:
        size *= 2
    return size, max(_FEWEST_WRITES, min(int(total_bytes / size), _MOST_WRITES))


def _command(host: Host, plan: PairPlan, rail: RailEnd, _tcp_port: int, server: str | None) -> list[str]:
    """No -D or -p, which both ends must share and a device short of memory refuses. NPUs share no TCP port."""
    size, writes = _amount(plan)
    traffic_class = _DEFAULT_TRAFFIC_CLASS if plan.traffic_class is None else plan.traffic_class
    options = {"-s": size, "-n": writes, "-tclass": traffic_class, "-S": plan.service_level, "address": server}
    words = [word for option in options.items() if option[1] is not None for word in option]
    family = ["-inet6"] if ":" in (rail.peer or plan.peer) else []
    return _roce_test(host, plan, ports.index_of(rail.device), *family, "ib_write_bw", *words, "-tcp")


def _note(index: int, role: str) -> str:
    """A file that exists while a test of ours may be on the device. It outlives a job that is killed."""
    return f"{RUN_DIR}/roce_test.NPU{index}.{role}"


class _DeviceTests(Runner):
    """A device has room for one server and one client, and only `reset` ends them: both, whoever started them."""

    def __init__(self, job: Job, plan: PairPlan) -> None:
        super().__init__(job, plan)
        self.occupied: set[int] = set()
        self._end_ours(job.host)
        job.on_exit(self._end_ours)

    @property
    def busy(self) -> str | None:
        if not self.occupied:
            return None
        index = min(self.occupied)
        advice = f"if it is abandoned, end it with `hccn_tool -i {index} -roce_test reset`"
        return f"NPU{index} runs a roce_test that this collection did not start; {advice}"

    def start(self, argv: Sequence[str], env: Mapping[str, str]) -> _Test:
        return _Test(self.job.host, argv, {**env, ports.OWN_TEST_VARIABLE: "1"}, self.occupied)

    def run(self, argv: Sequence[str], timeout_s: float, env: Mapping[str, str]) -> CommandResult:
        try:
            return self.start(argv, env).wait(timeout_s)
        except OSError as error:
            return CommandResult(list(argv), problem=FAILED, reason=f"{argv[0]} cannot start: {error.strerror}")

    def _end_ours(self, host: Host) -> None:
        for index in sorted({ports.index_of(rail.device) for rail in self.plan.rails + self.plan.peer_rails}):
            notes = [note for note in (_note(index, role) for role in _ROLES) if host.exists(note)]
            if not notes or index in self.occupied or index in ports.foreign_roce_tests(host):
                continue
            if host.run(_roce_test(host, self.plan, index, "reset"), env={ports.OWN_TEST_VARIABLE: "1"}).ok:
                for note in notes:
                    host.remove(note)


class _Test(Running):
    """One end of a transfer, which starts again without an option that the tool refuses."""

    def __init__(self, host: Host, argv: Sequence[str], env: Mapping[str, str], occupied: set[int]) -> None:
        self._host, self._env, self._occupied = host, env, occupied
        self._index = int(argv[argv.index("-i") + 1])
        self._note = _note(self._index, _ROLES["address" in argv])
        self._follows_ours = host.exists(self._note)
        host.write_file(self._note, "", 0o600)
        try:
            self._process = host.start(argv, env)
        except OSError:
            self._forget()
            raise

    @property
    def running(self) -> bool:
        return self._process.running or self._restart(self._process.wait(0))

    def wait(self, timeout_s: float) -> CommandResult:
        deadline = time.monotonic() + timeout_s
        result = self._process.wait(timeout_s)
        while time.monotonic() < deadline and self._restart(result):
            result = self._process.wait(round(deadline - time.monotonic()))
        if _OCCUPIED in result.stderr and not self._follows_ours:
            self._occupied.add(self._index)
        was_killed = result.returncode is None or result.returncode < 0
        lost_track = "start roce perftest end" in result.stdout and "roce_report" not in result.stdout
        if not (was_killed or lost_track):
            self._forget()
        return result

    def _restart(self, result: CommandResult) -> bool:
        argv = result.argv
        refused = [flag for words, flags in _REFUSALS.items() if words in result.stderr for flag in flags]
        at = next((argv.index(flag) for flag in refused if flag in argv), None)
        if at is not None:
            with contextlib.suppress(OSError):
                self._process = self._host.start([*argv[:at], *argv[at + 2 :]], self._env)
                return True
        return False

    def _forget(self) -> None:
        if not self._follows_ours:
            self._host.remove(self._note)


ROCE_TEST = BandwidthTool(_command, _DeviceTests)
