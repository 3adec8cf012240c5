"""What `collective_benchmark` does for each `state`."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

from ..._base import jobs
from ..._base.host import Host
from ..._base.process import FAILED, MISSING, TIMED_OUT
from ..._guard.guard import Guard
from ..._guard.load_watch import LoadWatch, Watch
from ..._probes import pci as pci_probe
from ..._vendors import registry
from ..._vendors.registry import VENDORS
from .benchmark import Benchmark, CollectiveReport
from .options import MPIRUN, SETUP, TORCH, LaunchOptions

_MARGIN_S = 120
_WATCH_POLL_S = 0.1


class BadOptionError(Exception):
    """The task is wrong, not the node."""


def take(guard: Guard, params: dict[str, Any]) -> dict[str, Any]:
    vendor, device_count = _accelerators(guard.host, params)
    lifetime_s = params["lifetime_s"] or params["timeout_s"] + params["duration_s"] + _MARGIN_S
    try:
        options = LaunchOptions.from_params(
            {**params, "vendor": vendor, "device_count": device_count, "lifetime_s": lifetime_s}
        )
    except ValueError as error:
        raise BadOptionError(str(error)) from None
    if vendor is None:
        return dataclasses.asdict(CollectiveReport(MISSING, "the node has no accelerator"))
    if vendor not in VENDORS:
        raise BadOptionError(f"vendor must be one of {', '.join(VENDORS)}, not {vendor}")
    try:
        return STEPS[params["state"]](Benchmark(guard.host, options, VENDORS[vendor].suite), guard)
    except jobs.JobError as error:
        return dataclasses.asdict(CollectiveReport(SETUP, str(error)))


def _accelerators(host: Host, params: dict[str, Any]) -> tuple[str | None, int]:
    vendor, count = params["vendor"], params["device_count"]
    if params["launcher"] == TORCH and (params["torch"] or {}).get("device_type") == "cpu":
        return vendor or next(iter(VENDORS)), 1 if count is None else count
    if vendor is None or count is None:
        found = registry.probe(host, pci_probe.probe(host))
        vendor = vendor or found.vendor
        count = max(len(found.devices), len(found.pci_addresses), 1) if count is None else count
    return vendor, count


def _image_loaded(benchmark: Benchmark, guard: Guard) -> dict[str, Any]:
    return dataclasses.asdict(benchmark.load_image(guard))


def _prepared(benchmark: Benchmark, guard: Guard) -> dict[str, Any]:
    report, options = benchmark.prepare(guard), benchmark.options
    if not report.problem and options.is_led:
        try:
            _start_watch(benchmark, guard)
        except jobs.JobError:
            benchmark.release()
            raise
    return dataclasses.asdict(report)


def _measured(benchmark: Benchmark, guard: Guard) -> dict[str, Any]:
    ready = _get_ready(benchmark, guard)
    return dataclasses.asdict(ready if ready.problem else _run(benchmark, guard, ready))


def _started(benchmark: Benchmark, guard: Guard) -> dict[str, Any]:
    ready, options = _get_ready(benchmark, guard), benchmark.options
    if not ready.problem:

        def work(job: jobs.Job) -> dict[str, Any]:
            job.on_exit(lambda _host: benchmark.release())
            return dataclasses.asdict(_run(benchmark, guard, ready))

        jobs.start(guard.host, _run_job(options), work, options.timeout_s + options.duration_s + _MARGIN_S)
    return dataclasses.asdict(ready)


def _collected(benchmark: Benchmark, guard: Guard) -> dict[str, Any]:
    options = benchmark.options
    outcome = jobs.collect(guard.host, _run_job(options), options.timeout_s + options.duration_s + 2 * _MARGIN_S)
    if outcome.state == jobs.FINISHED and outcome.result:
        return outcome.result
    benchmark.release()
    if outcome.state == jobs.RUNNING:
        return dataclasses.asdict(CollectiveReport(TIMED_OUT, "the run outlived its deadline"))
    return dataclasses.asdict(CollectiveReport(TIMED_OUT if outcome.state == jobs.EXPIRED else FAILED, outcome.reason))


def _stopped(benchmark: Benchmark, guard: Guard) -> dict[str, Any]:
    watched = _end_watch(benchmark, guard)
    report = CollectiveReport(network_log=benchmark.release())
    jobs.stop(guard.host, _run_job(benchmark.options))
    report.note_busy((watched or {}).get("busy") or guard.during_load())
    return {**dataclasses.asdict(report), "watch": watched}


def _get_ready(benchmark: Benchmark, guard: Guard) -> CollectiveReport:
    if not benchmark.session.is_open:
        if benchmark.options.is_group and benchmark.options.launcher == MPIRUN:
            return CollectiveReport(SETUP, f"session {benchmark.session.name} has expired or was never prepared")
        return benchmark.prepare(guard)
    report = CollectiveReport()
    report.note_busy(guard.before_load())
    if report.busy:
        benchmark.release()
    return report


def _run(benchmark: Benchmark, guard: Guard, ready: CollectiveReport) -> CollectiveReport:
    watching = LoadWatch(guard, benchmark.load)
    try:
        with watching as watch:
            report = benchmark.measure(lambda: watch.busy, watching.wants_sample)
    finally:
        log = benchmark.release()
    report.network_log, report.watch = log, watch
    report.rank_command, report.image_id = ready.rank_command, ready.image_id
    report.note_busy(watch.busy)
    return report


def _start_watch(benchmark: Benchmark, guard: Guard) -> None:
    """Watch a node whose ranks the head starts, and end them if someone else comes to use it."""

    def work(job: jobs.Job) -> dict[str, Any]:
        with LoadWatch(guard, benchmark.load, on_busy=benchmark.session.close) as watch:
            job.announce({})  # The counters have been read, so the load may come.
            while not job.awaited and benchmark.session.is_open and job.sleep(_WATCH_POLL_S):
                pass
        return dataclasses.asdict(watch)

    options = benchmark.options
    jobs.start(guard.host, _watch_job(options), work, options.lifetime_s + _readings_s(guard), _readings_s(guard))


def _end_watch(benchmark: Benchmark, guard: Guard) -> dict[str, Any] | None:
    """Collected and not stopped, since a stopped job gets too little time to read the counters again."""
    outcome = jobs.collect(guard.host, _watch_job(benchmark.options), _readings_s(guard))
    if outcome.state == jobs.RUNNING:
        outcome = jobs.stop(guard.host, _watch_job(benchmark.options))
    if outcome.result or not benchmark.options.is_led:
        return outcome.result
    lost = Watch(sampling_problem=f"the watch was lost: {outcome.reason}", device_count=benchmark.load.device_count)
    return dataclasses.asdict(lost)


def _readings_s(guard: Guard) -> float:
    """Enough for the vendor's tool to time out in a sample and in both looks for other people's work."""
    return 3 * guard.host.timeout_s


def _run_job(options: LaunchOptions) -> str:
    return f"collective-{options.session}"


def _watch_job(options: LaunchOptions) -> str:
    return f"collective-watch-{options.session}"


STEPS: dict[str, Callable[[Benchmark, Guard], dict[str, Any]]] = {
    "measured": _measured,
    "started": _started,
    "collected": _collected,
    "prepared": _prepared,
    "image_loaded": _image_loaded,
    "stopped": _stopped,
}
