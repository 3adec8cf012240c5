"""Asks whether the node is free, just before a change or a load and during a test."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any, Iterator, Sequence

from .._base.errors import BusyError, SettingError
from .._base.host import Host
from .._base.module import host_of
from .._probes import activity, pci
from .._probes.lease import Lease
from .._probes.processes import ancestors, find_processes
from .._vendors import registry
from .._vendors.base import DeviceError, DeviceProcess
from . import busy, driver_links, lock

# Every load that the collection starts has this variable in its environment.
OWN_LOAD_VARIABLE = "GPU_CLUSTER_READINESS_SESSION"


def guard_argument_spec() -> dict[str, dict[str, Any]]:
    """The options documented in the `_guard` fragment."""
    lease = {
        "run": {"type": "str", "required": True},
        "owner": {"type": "str", "default": ""},
        "process": {"type": "str", "default": ""},
        "duration_s": {"type": "int", "default": 1800},
        "replaces": {"type": "str"},
    }
    return {
        "ignore_busy": {"type": "bool", "default": False},
        "resident_processes": {"type": "list", "elements": "str", "default": list(busy.RESIDENT_PROCESSES)},
        "slurm_job_id": {"type": "str"},
        "cordoned": {"type": "bool", "default": False},
        "lease": {"type": "dict", "options": lease},
    }


@dataclass
class Guard:
    host: Host
    ignore_busy: bool = False
    resident_processes: Sequence[str] = busy.RESIDENT_PROCESSES
    slurm_job_id: str | None = None
    lease: Lease | None = None
    replaces: str | None = None  # a run whose lease may be taken over
    is_cordoned: bool = False  # the caller's word, since a node cannot ask Kubernetes
    own_starters: Sequence[str] = ()  # programs whose descendants are our load, though they lack its variable
    _own_pids: set[int | None] = field(default_factory=set)
    _pci: pci.PciFacts | None = None

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Wraps a change. Raises BusyError if the node is not free, and SettingError if it cannot be locked."""
        if not self.host.is_privileged:
            raise SettingError("changing the node needs root; use become")
        with lock.exclusive(self.host):
            lock.claim(self.host, self.lease, self.replaces)
            reason = self._usage(self._slurm("slurmd"))
            if reason:
                raise BusyError(reason)
            yield

    def before_load(self) -> str | None:
        """Why no load may start now, or None. Takes or renews the run's lease."""
        slurm = self._slurm("slurmd")
        reason = self._claim() or self._usage(slurm) or busy.in_service_reason(slurm, self.slurm_job_id)
        return reason or self._kubelet() or self._link_driver()

    def during_load(self) -> str | None:
        """Why a test must stop and its result be discarded, or None. Renews the run's lease."""
        # Only a node on which a job step has appeared asks Slurm, so that polling cannot flood its controller.
        slurm = self._slurm("slurmstepd")
        # The second look rules out a process of ours that ended between being listed and being examined.
        return self._claim() or (self._usage(slurm, testing=True) and self._usage(slurm, testing=True))

    def _claim(self) -> str | None:
        try:
            if self.host.is_privileged:
                with lock.exclusive(self.host):
                    lock.claim(self.host, self.lease, self.replaces)
            else:  # Such a user can see a lease, but cannot leave one.
                lock.require_free(self.host, self.lease, self.replaces)
        except (BusyError, SettingError) as error:
            return str(error)
        return None

    def _kubelet(self) -> str | None:
        if self.ignore_busy or self.is_cordoned or not find_processes(self.host, *activity.KUBELETS):
            return None
        return "a kubelet runs, so Kubernetes may start a pod at any moment; cordon the node and set `cordoned`"

    def _link_driver(self) -> str | None:
        try:
            driver_links.make(self.host)
        except OSError as error:
            return f"the driver's libraries are in a container, and cannot be linked to: {error.strerror}"
        return None

    def _slurm(self, daemon: str) -> activity.Slurm | None:
        if self.ignore_busy or not find_processes(self.host, daemon):
            return None
        return activity.probe_slurm(self.host)

    def _usage(self, slurm: activity.Slurm | None, testing: bool = False) -> str | None:
        if self.ignore_busy:
            return None
        return busy.allocation_reason(slurm, self.slurm_job_id) or self._processes(testing)

    def _processes(self, testing: bool) -> str | None:
        try:
            processes = self._list_processes()
        except DeviceError as error:
            # A device that fails under load is the test's finding, and must not be passed off as somebody's job.
            return None if testing else f"cannot tell whether the accelerators are in use: {error}"
        foreign = [process for process in processes if not (testing and self._is_ours(process.pid))]
        return busy.process_reason(foreign, self.resident_processes)

    def _list_processes(self) -> list[DeviceProcess]:
        self._pci = self._pci or pci.probe(self.host)
        vendor = registry.detect(self.host, self._pci)
        if vendor is None:
            return []
        try:
            return registry.processes(self.host, vendor)
        except DeviceError:
            if any(device.driver for device in self._pci.devices if vendor.is_accelerator(device)):
                raise
            return []  # Nothing can use a device that has no driver.

    def _is_ours(self, pid: int | None) -> bool:
        environment = self.host.read_bytes(f"/proc/{pid}/environ")
        # An exiting process has no environment left, and can take seconds to give back its memory.
        if environment == b"" or f"\0{OWN_LOAD_VARIABLE}=".encode() in b"\0" + (environment or b""):
            self._own_pids.add(pid)
        if self.own_starters and any(name in self.own_starters for name in ancestors(self.host, pid)):
            self._own_pids.add(pid)
        return pid in self._own_pids


def guard_of(module: Any) -> Guard:
    params, lease = module.params, module.params["lease"]
    guard = Guard(host_of(module), params["ignore_busy"], params["resident_processes"], params["slurm_job_id"])
    guard.is_cordoned = params["cordoned"]
    if lease:
        guard.lease = Lease(lease["run"], lease["owner"], lease["process"], lease["duration_s"])
        guard.replaces = lease["replaces"]
    return guard
