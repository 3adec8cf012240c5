"""Watches a node while a benchmark runs: whether someone else starts to use it, and how its parts hold up."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Callable

from ._guard import Guard
from ._host import Host
from ._probes import rdma
from ._vendors.ascend import load as ascend
from ._vendors.base import DeviceError
from ._vendors.dcu import load as dcu
from ._vendors.load_sample import DeviceSample
from ._vendors.nvidia import load as nvidia

SAMPLERS: dict[str, Callable[[Host], list[DeviceSample]]] = {
    "nvidia": nvidia.sample,
    "ascend": ascend.sample,
    "dcu": dcu.sample,
}

# Where RoCE loses a packet, only the adapter's own counters show it. These are the names of the mlx5 driver.
RESEND_COUNTERS = ("packet_seq_err", "implied_nak_seq_err", "local_ack_timeout_err", "rnr_nak_retry_err")
_HARDWARE_COUNTERS = (*RESEND_COUNTERS, "rx_icrc_encapsulated")

_FIRST_LOOK_S = 1.0
_INTERVAL_S = 5.0


@dataclass
class Watch:
    busy: str | None = None  # why the result must be discarded
    samples: list[DeviceSample] = field(default_factory=list)  # for each device under load, all its readings in one
    port_errors: dict[str, dict[str, int]] = field(default_factory=dict)  # port, counter, growth
    device_errors: dict[str, dict[str, int]] = field(default_factory=dict)
    has_device_counters: bool = False  # whether they could be read both before and after
    sampling_problem: str | None = None


class LoadWatch:
    """`with LoadWatch(...) as watch:` around a load. `watch` is whole once the block has ended.

    Without a `vendor` that has a sampler, only the RDMA ports are read. `on_busy` is called from another thread.
    """

    def __init__(self, guard: Guard, vendor: str | None = None, on_busy: Callable[[], object] | None = None) -> None:
        self._guard = guard
        self._sampler = SAMPLERS.get(vendor or "")
        self._on_busy = on_busy
        self._watch = Watch()
        self._loaded: dict[str, DeviceSample] = {}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def __enter__(self) -> Watch:
        self._ports_before = self._port_counters()
        self._devices_before = self._device_counters()
        self._thread.start()
        return self._watch

    def __exit__(self, *_exception: object) -> None:
        self._done.set()
        self._thread.join()
        self._watch.samples = list(self._loaded.values())
        self._watch.port_errors = _growth(self._ports_before, self._port_counters())
        devices_after = self._device_counters()
        self._watch.device_errors = _growth(self._devices_before, devices_after)
        self._watch.has_device_counters = any(devices_after.values())
        # A job that arrived since the last look has spoilt the result just the same.
        self._watch.busy = self._watch.busy or self._guard.during_load()

    def _poll(self) -> None:
        pause_s = _FIRST_LOOK_S
        while not self._done.wait(pause_s):
            pause_s = _INTERVAL_S
            for sample in self._sample():
                if sample.is_loaded:
                    self._loaded[sample.device] = _merged(self._loaded.get(sample.device, sample), sample)
            self._watch.busy = self._guard.during_load()
            if self._watch.busy:
                if self._on_busy:
                    self._on_busy()
                return

    def _sample(self) -> list[DeviceSample]:
        # After one failure no more: each further call to a hung driver would be one more unkillable process.
        if self._sampler and not self._watch.sampling_problem:
            try:
                return self._sampler(self._guard.host)
            except DeviceError as error:
                self._watch.sampling_problem = str(error)
        return []

    def _device_counters(self) -> dict[str, dict[str, int]]:
        return {sample.device: sample.counters for sample in self._sample()}

    def _port_counters(self) -> dict[str, dict[str, int]]:
        host = self._guard.host
        folders = [folder.split("/") for folder in host.glob(f"{rdma.CLASS}/*/ports/[0-9]*")]
        ports = [rdma.RdmaPort(parts[-3], int(parts[-1])) for parts in folders]
        return {port.name: _error_counters(host, port.folder) for port in ports}


def _error_counters(host: Host, port_folder: str) -> dict[str, int]:
    counts = ((name, host.read_int(f"{port_folder}/hw_counters/{name}")) for name in _HARDWARE_COUNTERS)
    return {**rdma.read_counters(host, port_folder), **{name: count for name, count in counts if count is not None}}


def _merged(earlier: DeviceSample, now: DeviceSample) -> DeviceSample:
    """The highest clock, link and temperature: the low ones belong to the start and the pauses of a run."""
    for name in ("clock_mhz", "pcie_generation", "temperature_c"):
        setattr(now, name, max(filter(None, (getattr(earlier, name), getattr(now, name))), default=None))
    now.slowdown_reasons = sorted({*earlier.slowdown_reasons, *now.slowdown_reasons})
    return now


def _growth(before: dict[str, dict[str, int]], after: dict[str, dict[str, int]]) -> dict[str, dict[str, int]]:
    growth: dict[str, dict[str, int]] = {}
    for part, counters in after.items():
        for name, count in counters.items():
            if count > before.get(part, {}).get(name, count):
                growth.setdefault(part, {})[name] = count - before[part][name]
    return growth
