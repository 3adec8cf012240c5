"""The driver's log, and the container toolkit that depends on it."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._base.problem import problem_with
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..._model.error_counts import KERNEL_LOG, unread_log
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import vendor_check
from ..._model.run import Node
from .xids import codes_that, meaning_of


@vendor_check(
    NvidiaFacts,
    "gpu.xid",
    title="No GPU has logged an error since boot",
    reads=KERNEL_LOG,
    rule=f"By NVIDIA's Xid catalogue. Fails on {codes_that('fail')}; an NVLink error marked non-fatal only warns. An "
    f"application's own faults and mere notices ({codes_that('pass')}) pass. Other codes warn.",
)
def xid(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    problem = problem_with("driver_errors", gpu.problems)
    if problem:
        yield unread_log(check, problem)
    yield from _logged(check, gpu, "Xid")


@vendor_check(
    NvidiaFacts,
    "gpu.sxid",
    title="No NVSwitch has logged an error since boot",
    reads=KERNEL_LOG,
    rule="Fails on a fatal SXid and warns on a non-fatal one (Fabric Manager guide).",
)
def sxid(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    if gpu.nvswitch_count or any(error.kind == "SXid" for error in gpu.driver_errors or ()):
        yield from _logged(check, gpu, "SXid")


def _logged(check: Check, gpu: NvidiaFacts, kind: str) -> Iterator[Finding]:
    names = {device.pci_address: device.name for device in gpu.devices}
    errors = [error for error in gpu.driver_errors or () if error.kind == kind]
    for error in errors:
        meaning = meaning_of(error)
        component = names.get(error.pci_address, error.pci_address)
        observed = f"{kind} {error.code}: {meaning.text}"
        yield check.finding(meaning.status, observed, "none", meaning.remedy, component, f"kernel log: {error.message}")
    if not errors and gpu.driver_errors is not None and not problem_with("driver_errors", gpu.problems):
        yield check.passed("none", "none")


@vendor_check(
    NvidiaFacts,
    "software.container_toolkit",
    title="Containers can use the GPUs",
    reads="nvidia-ctk --version",
    rule="Reported always. Fails where `readiness_expect.containers` is true and the toolkit is missing. "
    "Unknown if it is installed and gives no version.",
)
def container_toolkit(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    version, problem = gpu.container_toolkit_version, problem_with("container_toolkit_version", gpu.problems)
    if problem:
        yield check.unreadable(problem)
    elif version or node.options.expect.containers:
        remedy = Remedy("configure", "install the NVIDIA Container Toolkit.")
        yield check.required(bool(version), version or "not installed", "installed", remedy)
    else:
        yield check.not_applicable("not installed")


@vendor_check(
    NvidiaFacts,
    "software.container_devices",
    title="Containers keep their GPUs when systemd reloads",
    reads="docker info and /dev/char",
    rule="Warns if containers run under Docker's systemd cgroup driver and /dev/char has no links to the GPUs. "
    "This collection never reloads systemd, but installing a package does.",
)
def container_devices(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    docker = node.facts.software.docker
    if docker and docker.cgroup_driver == "systemd" and docker.running_containers and gpu.container_toolkit_version:
        remedy = Remedy("configure", "run `nvidia-ctk system create-dev-char-symlinks --create-all` at each boot.")
        observed = "links in /dev/char" if gpu.has_device_links else "no links in /dev/char"
        yield check.advised(gpu.has_device_links, observed, "links in /dev/char", remedy)
