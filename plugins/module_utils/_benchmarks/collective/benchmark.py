"""A collective benchmark on one node, in three steps: prepare, measure, release."""

from __future__ import annotations

import contextlib
import math
import posixpath
import re
import time
from dataclasses import dataclass, field, replace
from typing import Callable, Iterator

from ..._base.host import Host
from ..._base.jobs import wait_until
from ..._base.process import FAILED, TIMED_OUT, CommandResult
from ..._base.text import ParseError
from ..._guard.guard import Guard
from ..._guard.load_watch import Load, Watch
from ..._parsers import nccl_log
from ..._parsers.nccl_log import NetworkLog
from ..._parsers.nccl_tests import CollectiveOutput, parse
from ..._probes.activity import SLURM_FOLDERS, probe_slurm
from ..._vendors.suite import Suite
from . import account, image, mpi, private_ssh, rank, torch_ranks
from .options import BUSY, MPIRUN, SETUP, TORCH, LaunchError, LaunchOptions
from .place import RDMA_DEVICES, ContainerPlace, Place, remove_container
from .session import Session, exports, shell_words

_TAIL_LINES = 60
_TAIL_CHARACTERS = 8000
_OPEN_FILES_PER_NODE = 32
_CLOSED = re.compile("Permission denied(?! \\(publickey)|error while loading shared libraries")
_HOLD_S = 10  # several times what the vendor's tool needs to read all devices
_MOST_HOLD_ITERATIONS = 300_000
_COPY_GBYTES_S = 1000  # assumed for a single rank, which has no bus bandwidth


@dataclass
class CollectiveReport:
    """What the module returns."""

    problem: str | None = None
    reason: str | None = None
    busy: str | None = None
    image_id: str | None = None
    public_key: str | None = None
    user: str | None = None
    rank_command: str | None = None
    command: str | None = None
    output: str | None = None
    attempts: list[CollectiveOutput] = field(default_factory=list)
    network_log: NetworkLog | None = None
    watch: Watch | None = None

    @contextlib.contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except LaunchError as error:
            self.problem, self.reason = error.problem, str(error)
        except OSError as error:
            self.problem, self.reason = SETUP, str(error)

    def note_busy(self, reason: str | None) -> None:
        if reason:
            self.problem, self.reason, self.busy = BUSY, reason, reason


class Benchmark:
    def __init__(self, host: Host, options: LaunchOptions, suite: Suite) -> None:
        self.host, self.options, self.suite = host, options, suite
        self.session = Session(host, options.session)
        self._printed_log = ""  # A team's Python may not see the session's folder, and NCCL then prints its log.
        self.load = Load(
            options.vendor,
            0 if options.is_on_cpu else options.workload.device_count,
            has_begun=lambda: bool(self._logs()),
            on_sampled=lambda: host.remove(f"{self.session.folder}/{rank.WANTS_SAMPLE}"),
        )

    def load_image(self, guard: Guard) -> CollectiveReport:
        report = CollectiveReport()
        report.note_busy(guard.before_load())
        if self.options.container and not report.busy:
            with report.noting_problems():
                report.image_id = image.ensure(self.host, self.options.container)
        return report

    def prepare(self, guard: Guard) -> CollectiveReport:
        """Open the session. It leaves nothing behind if it reports a problem."""
        report = self.load_image(guard)
        if not report.problem and self.session.is_open:
            report.problem, report.reason = SETUP, f"session {self.session.name} is open already"
        if report.problem:
            return report
        with report.noting_problems():
            self.session.open(self.options.lifetime_s)
            self._furnish(report)
        if report.problem:
            self.release()
        return report

    def measure(self, busy: Callable[[], str | None], wants_sample: Callable[[], bool]) -> CollectiveReport:
        """Run in the open session, again and again in a soak, and stop as soon as `busy` gives a reason."""
        report = CollectiveReport()
        with report.noting_problems():
            end = time.monotonic() + self.options.duration_s
            argv, printed = self._first_attempt(report, busy)
            while not (report.problem or busy()) and time.monotonic() < end and self.options.launcher != TORCH:
                printed = self._attempt(argv, report, busy)
            can_hold = not (report.problem or busy()) and self.options.launcher != TORCH  # torch's ranks do it
            if can_hold and (wants_sample() or rank.UNSAMPLED in printed):
                self._hold(argv, report, busy)
        return report

    def release(self) -> NetworkLog:
        """End the session, and return what this node's ranks logged in it."""
        log = NetworkLog()
        with contextlib.suppress(ParseError):
            log = nccl_log.parse("\n".join([*map(self.session.read, self._logs()), self._printed_log]))
        was_there = self.host.exists(self.session.folder)
        self.session.close()
        if was_there and self.options.container:
            remove_container(self.session)
        return log

    def _logs(self) -> list[str]:
        paths = self.host.glob(f"{self.session.folder}/*home/{rank.LOG_PREFIX}*")
        return [posixpath.relpath(path, self.session.folder) for path in paths]

    def _devices(self) -> list[str]:
        patterns = [*self.suite.device_files, *(RDMA_DEVICES if self.options.is_group else ())]
        return [] if self.options.is_on_cpu else [path for pattern in patterns for path in self.host.glob(pattern)]

    def _places(self) -> list[Place]:
        """Where and as whom to run. Only srun has a second choice: root, whose jobs Slurm takes anyway."""
        options = self.options
        as_root = Place(self.session, account.own())
        if options.job_user:
            return [as_root]  # The rank's script changes user, in a way that gives it that user's limits.
        owner = self._owner_of_slurm_job()
        if owner:
            return [
                as_root if owner == "root" else Place(self.session, account.find(self.host, owner, self._devices()))
            ]
        unprivileged = account.find(self.host, options.user, self._devices())
        place = (ContainerPlace if options.container else Place)(self.session, unprivileged)
        return [place, as_root] if options.uses_srun and unprivileged.is_switched_to else [place]

    def _owner_of_slurm_job(self) -> str | None:
        """Slurm starts a step only for the user whose job it is, and not even for root."""
        job_id = self.options.slurm_job_id
        if not (job_id and self.options.uses_srun):
            return None
        slurm = probe_slurm(self.host)
        if slurm.problem:
            raise LaunchError(f"Slurm did not say whose job {job_id} is: {slurm.problem}", SETUP)
        return next((job.user for job in slurm.jobs if job.id == job_id), None)

    def _furnish(self, report: CollectiveReport) -> None:
        options = self.options
        lacking = None if options.container or options.is_on_cpu else self.suite.make_device_files(self.host)
        if lacking:
            raise LaunchError(lacking, SETUP)
        if self.load.needs_samples:
            self.session.write(rank.WANTS_SAMPLE, [])
        for place in self._places():
            place.move_in()
            if options.container and isinstance(place, ContainerPlace):
                accelerators = [] if options.is_on_cpu else self.suite.container_arguments(self.host)
                place.start(options.container.image, accelerators)
            report.rank_command = rank.write_script(place, options, self.suite, self._devices())
            if options.is_group and options.launcher == MPIRUN:
                report.public_key = private_ssh.make_key(place)
                if options.head:
                    private_ssh.serve(place, options, options.head)

    def _first_attempt(self, report: CollectiveReport, busy: Callable[[], str | None]) -> tuple[list[str], str]:
        """Return the command that ran, and what `_attempt` returned."""
        for place in self._places():
            report.problem, report.reason, report.attempts = None, None, []
            report.user = self.options.job_user or place.account.name
            argv = self._launch_command(place, report)
            printed = self._attempt(argv, report, busy)
            if report.problem != FAILED or busy() or any(output.runs for output in report.attempts):
                break
            if place.account.is_switched_to and _CLOSED.search(report.output or ""):
                report.reason = f"{report.reason}; if root can use that file: {place.account.advice}"
        return argv, printed

    def _launch_command(self, place: Place, report: CollectiveReport) -> list[str]:
        options = self.options
        launcher: list[str] = []
        env: dict[str, str] = {}
        libraries: list[str] = []
        if rank.uses_mpirun(options, self.suite):
            mpirun = mpi.usable(rank.find_mpirun(place, options, self.suite), place)
            launcher, env = mpi.mpirun_command(place, mpirun, options)
            libraries = mpirun.libraries
        elif options.uses_srun:
            launcher = mpi.srun_command(place.require("srun", SLURM_FOLDERS), options)
        script = ["/bin/sh", self.session.path(place.own_name(rank.SCRIPT))]
        if not launcher:
            return place.command(self.session.tethered(script))
        report.command = shell_words([*launcher, "/bin/sh", self.session.path("tether"), *script])
        preamble = rank.preamble(place, libraries, _OPEN_FILES_PER_NODE * len(options.members))
        launch = self.session.write("launch", [*preamble, *exports(env), f'exec {report.command} "$@"'])
        return place.command(self.session.tethered(["/bin/sh", launch]))

    def _hold(self, argv: list[str], report: CollectiveReport, busy: Callable[[], str | None]) -> None:
        """Keep the devices loaded after a run that was too short to sample. It counts only if it goes wrong."""
        workload, ranks = self.options.workload, self._ranks
        rows = [row for run in report.attempts[-1].runs for row in run.rows]
        # Before 2.16.6, nccl-tests measures nothing if the smallest message does not fit in memory.
        size = max((row.bytes for row in rows), default=workload.max_bytes)
        bus_bytes = size * (2 if workload.collective == "all_reduce" else 1) * (ranks - 1) / ranks
        speed = max((row.busbw_gbytes_s for row in rows), default=0)
        # Each iteration runs in place and out of place.
        iteration_s = (2 * bus_bytes / speed if speed and ranks > 1 else size / _COPY_GBYTES_S) / 1e9
        iterations = min(math.ceil(_HOLD_S / iteration_s), _MOST_HOLD_ITERATIONS)
        longer = replace(workload, min_bytes=size, max_bytes=size, iterations=iterations, check_iterations=1)
        held = CollectiveReport()
        self._attempt([*argv, *rank.arguments(longer, self.options, self.suite)], held, busy, 2 * _HOLD_S)
        if held.problem:
            report.problem, report.reason, report.output = held.problem, held.reason, held.output
            report.attempts += held.attempts

    @property
    def _ranks(self) -> int:
        return self.options.workload.device_count * max(1, len(self.options.members))

    def _attempt(
        self, argv: list[str], report: CollectiveReport, busy: Callable[[], str | None], more_s: int = 0
    ) -> str:
        """Return what the ranks wrote to standard error."""
        # torch's ranks repeat by themselves, since only they can agree on when to stop.
        timeout_s = self.options.timeout_s + more_s + (self.options.duration_s if self.options.launcher == TORCH else 0)
        process = self.host.start(argv)
        wait_until(lambda: not process.running or bool(busy()), timeout_s)
        result = process.wait(0)
        printed, result.stderr = result.stderr, result.stderr.replace(f"{rank.UNSAMPLED}\n", "")
        if self.options.launcher == TORCH:
            self._printed_log = result.stderr
        outputs = self._parse(result)
        report.attempts += outputs
        report.output = _tail(result)
        if result.problem == TIMED_OUT:
            report.problem, report.reason = TIMED_OUT, f"the run did not finish within {timeout_s} s"
        elif not self.session.is_open and result.problem:
            report.problem, report.reason = TIMED_OUT, "the session ended before the run did"
        elif result.problem:
            report.problem, report.reason = FAILED, _failure(result, outputs)
        elif self.options.torch.node_rank == 0 and not any(run.complete for output in outputs for run in output.runs):
            report.problem, report.reason = FAILED, "the run exited with 0 but printed no complete result"
        return printed

    def _parse(self, result: CommandResult) -> list[CollectiveOutput]:
        try:
            if self.options.launcher != TORCH:
                return [self.suite.parse(f"{result.stdout}\n{result.stderr}", self.options.workload, self._ranks)]
            start, *cycles = result.stdout.split(torch_ranks.RUN_START)
            texts = [torch_ranks.RUN_START + cycle for cycle in cycles] or [""]
            return [parse(text) for text in (start + texts[0], *texts[1:])]
        except ParseError:
            return []


def _failure(result: CommandResult, outputs: list[CollectiveOutput]) -> str:
    runs = [run for output in outputs for run in output.runs]
    if any(run.wrong_values for run in runs):
        return "the run gave wrong values"
    said = next((run.failure for run in runs if run.failure), None)
    lines = [line.strip() for line in (result.stderr.strip() or result.stdout).splitlines() if line.strip("- ")]
    # Python names the error last; ssh, MPI and Slurm name it first.
    telling = lines[-1:] if "Traceback (most recent call last):" in lines else lines[:4]
    return f"the run exited with {result.returncode}: {said or ' '.join(telling)[:400]}".rstrip(": ")


def _tail(result: CommandResult) -> str:
    streams = (
        [line for line in text.splitlines() if "NCCL INFO" not in line] for text in (result.stdout, result.stderr)
    )
    return "\n".join("\n".join(lines[-_TAIL_LINES:])[-_TAIL_CHARACTERS:] for lines in streams).strip()
