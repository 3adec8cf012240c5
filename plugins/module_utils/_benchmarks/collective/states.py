"""What `collective_benchmark` does for each `state`."""

from __future__ import annotations

from dataclasses import asdict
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
from .launchers import LAUNCHERS
from .options import SETUP, LaunchOptions

_MARGIN_S = 120
_WATCH_POLL_S = 0.1


class BadOptionError(Exception):
    """The task is wrong, not the node."""


def run(guard: Guard, params: dict[str, Any]) -> dict[str, Any]:
    """Return the module's result."""
    launcher = LAUNCHERS[params["launcher"]]
    is_on_cpu = launcher.is_on_cpu(params)
    vendor, device_count = _accelerators(guard.host, params["vendor"], params["device_count"], is_on_cpu)
    lifetime_s = params["lifetime_s"] or params["timeout_s"] + params["duration_s"] + _MARGIN_S
    found = {"vendor": vendor, "device_count": device_count, "lifetime_s": lifetime_s, "is_on_cpu": is_on_cpu}
    try:
        options = LaunchOptions.from_params({**params, **found})
        launcher.check(options)
    except ValueError as error:
        raise BadOptionError(str(error)) from None
    if vendor is None:
        return asdict(CollectiveReport(MISSING, "the node has no accelerator"))
    if vendor not in VENDORS:
        raise BadOptionError(f"vendor must be one of {', '.join(VENDORS)}, not {vendor}")
    try:
        result = STATES[params["state"]](Benchmark(guard, options, VENDORS[vendor].suite))
    except jobs.JobError as error:
        result = CollectiveReport(SETUP, str(error))
    return asdict(result) if isinstance(result, CollectiveReport) else result


def _accelerators(host: Host, vendor: str | None, count: int | None, is_on_cpu: bool) -> tuple[str | None, int]:
    if is_on_cpu:
        return vendor or next(iter(VENDORS)), 1 if count is None else count
    if vendor is None or count is None:
        found = registry.probe(host, pci_probe.probe(host))
        vendor = vendor or found.vendor
        count = max(len(found.devices), len(found.pci_addresses), 1) if count is None else count
    return vendor, count


def _prepared(benchmark: Benchmark) -> CollectiveReport:
    report = benchmark.prepare()
    if not report.problem and benchmark.launcher.is_led:
        try:
            _start_watch(benchmark)
        except jobs.JobError:
            benchmark.release()
            raise
    return report


def _measured(benchmark: Benchmark) -> CollectiveReport:
    ready = _get_ready(benchmark)
    return ready if ready.problem else _run(benchmark, ready)


def _started(benchmark: Benchmark) -> CollectiveReport:
    ready, options = _get_ready(benchmark), benchmark.options
    if not ready.problem:

        def work(job: jobs.Job) -> dict[str, Any]:
            job.on_exit(lambda _host: benchmark.release())
            return asdict(_run(benchmark, ready))

        jobs.start(benchmark.host, _run_job(options), work, options.timeout_s + options.duration_s + _MARGIN_S)
    return ready


def _collected(benchmark: Benchmark) -> CollectiveReport | dict[str, Any]:
    options = benchmark.options
    outcome = jobs.collect(benchmark.host, _run_job(options), options.timeout_s + options.duration_s + 2 * _MARGIN_S)
    if outcome.state == jobs.FINISHED and outcome.result:
        return outcome.result
    benchmark.release()
    if outcome.state == jobs.RUNNING:
        return CollectiveReport(TIMED_OUT, "the run outlived its deadline")
    return CollectiveReport(TIMED_OUT if outcome.state == jobs.EXPIRED else FAILED, outcome.reason)


def _stopped(benchmark: Benchmark) -> dict[str, Any]:
    watched = _end_watch(benchmark)
    report = CollectiveReport(network_log=benchmark.release())
    jobs.stop(benchmark.host, _run_job(benchmark.options))
    report.note_busy((watched or {}).get("busy") or benchmark.guard.during_load())
    return {**asdict(report), "watch": watched}


def _get_ready(benchmark: Benchmark) -> CollectiveReport:
    if not benchmark.session.is_open:
        if benchmark.launcher.exchanges_keys:
            return CollectiveReport(SETUP, f"session {benchmark.session.name} has expired or was never prepared")
        return benchmark.prepare()
    report = CollectiveReport()
    report.note_busy(benchmark.guard.before_load())
    if report.busy:
        benchmark.release()
    return report


def _run(benchmark: Benchmark, ready: CollectiveReport) -> CollectiveReport:
    watching = LoadWatch(benchmark.guard, benchmark.load)
    try:
        with watching as watch:
            report = benchmark.measure(lambda: watch.busy, watching.wants_sample)
    finally:
        log = benchmark.release()
    report.network_log, report.watch = log, watch
    report.rank_command, report.image_id = ready.rank_command, ready.image_id
    report.note_busy(watch.busy)
    return report


def _start_watch(benchmark: Benchmark) -> None:
    """Watch a node whose ranks the head starts, and end them if someone else comes to use it."""

    def work(job: jobs.Job) -> dict[str, Any]:
        with LoadWatch(benchmark.guard, benchmark.load, on_busy=benchmark.session.close) as watch:
            job.announce({})  # The counters have been read, so the load may come.
            while not job.awaited and benchmark.session.is_open and job.sleep(_WATCH_POLL_S):
                pass
        return asdict(watch)

    options, readings_s = benchmark.options, _readings_s(benchmark)
    jobs.start(benchmark.host, _watch_job(options), work, options.lifetime_s + readings_s, readings_s)


def _end_watch(benchmark: Benchmark) -> dict[str, Any] | None:
    """Wait for what the watch saw. Stopping it at once would leave too little time to read the counters again."""
    outcome = jobs.collect(benchmark.host, _watch_job(benchmark.options), _readings_s(benchmark))
    if outcome.state == jobs.RUNNING:
        outcome = jobs.stop(benchmark.host, _watch_job(benchmark.options))
    if outcome.result or not benchmark.launcher.is_led:
        return outcome.result
    lost = Watch(sampling_problem=f"the watch was lost: {outcome.reason}", device_count=benchmark.load.device_count)
    return asdict(lost)


def _readings_s(benchmark: Benchmark) -> float:
    """Enough for the vendor's tool to time out in a sample and in both looks for other people's work."""
    return 3 * benchmark.host.timeout_s


def _run_job(options: LaunchOptions) -> str:
    return f"collective-{options.session}"


def _watch_job(options: LaunchOptions) -> str:
    return f"collective-watch-{options.session}"


STATES: dict[str, Callable[[Benchmark], CollectiveReport | dict[str, Any]]] = {
    "measured": _measured,
    "started": _started,
    "collected": _collected,
    "prepared": _prepared,
    "image_loaded": Benchmark.load_image,
    "stopped": _stopped,
}
