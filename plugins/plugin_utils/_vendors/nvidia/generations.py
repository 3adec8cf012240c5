"""The oldest software for each generation of GPUs. docs/reference/frameworks.md has the sources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ....module_utils._base.text import version_key
from ....module_utils._probes.collective_software import CUDA_RUNTIME, NCCL, NCCL_CUDA
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..._model import software
from ..._model.finding import Check, Finding, Remedy, Status
from ..._model.rules import vendor_check
from ..._model.run import Node


class Generation(NamedTuple):
    name: str
    device_ids: range
    capability: int  # CUDA's compute capability, times ten
    driver: str
    cuda: str  # the first whose machine code runs on it
    native_cuda: str  # the first that can compile for this very chip, as Triton and NVRTC must
    nccl: str
    reduces_in_switch: bool = False


_GENERATIONS = (
    Generation("Volta", range(0x1D80, 0x1E00), 70, "384", "9.0", "9.0", "2.0"),
    Generation("Turing", range(0x1E00, 0x2000), 75, "410", "10.0", "10.0", "2.0"),
    Generation("Ampere", range(0x2080, 0x2100), 80, "450", "11.0", "11.0", "2.7"),
    Generation("Ampere", range(0x2200, 0x2280), 86, "455", "11.0", "11.1", "2.7"),
    Generation("Hopper", range(0x2300, 0x2380), 90, "520", "11.8", "11.8", "2.15", True),
    Generation("Ampere", range(0x2400, 0x2600), 86, "455", "11.0", "11.1", "2.7"),
    Generation("Ada", range(0x2680, 0x2900), 89, "520", "11.0", "11.8", "2.7"),
    Generation("Blackwell", range(0x2900, 0x3000), 100, "570", "12.8", "12.8", "2.25", True),
    Generation("Blackwell Ultra", range(0x3180, 0x3200), 103, "580", "12.8", "12.9", "2.25", True),
)

LOADED = Check(
    "software.loaded_generation",
    title="The CUDA and NCCL that ran know these GPUs",
    reads="the NCCL log and framework_probe",
    rule="As software.generation, for what a benchmark, an image or a framework turned out to bring. It only warns "
    "of a framework that no variable chose, and of one whose CUDA runs on the GPUs but cannot compile for them.",
    needs_load=True,
)


def generation_of(node: Node) -> Generation | None:
    """By PCI id, since a driver that is too old cannot name the GPU. The bus may also hold a display card."""
    gpu = node.facts.gpu_as(NvidiaFacts)
    on_bus = [device.device_id for device in node.facts.pci.devices if device.address in gpu.pci_addresses]
    ids = [int(it, 16) for it in [device.pci_device_id for device in gpu.devices] or on_bus if it]
    return generation_with(*ids)


def generation_with(*device_ids: int) -> Generation | None:
    return next((each for each in reversed(_GENERATIONS) if any(it in each.device_ids for it in device_ids)), None)


@vendor_check(
    NvidiaFacts,
    "software.generation",
    title="The driver, CUDA and NCCL know these GPUs",
    reads="node_facts",
    rule="Fails if the driver, or the NCCL or CUDA runtime that the host's benchmark loads, is older than the first "
    "for the GPUs' generation. Warns of an NCCL that was built for an older CUDA, and of a default toolkit "
    "that cannot compile for them, unless everything runs in images.",
)
def generation(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    known = generation_of(node)
    if known is None:
        yield check.not_applicable("the oldest software for these GPUs is not known")
        return
    loaded = software.on_the_host(node, {})
    versions = {subject: loaded.get(subject) for subject in (NCCL, NCCL_CUDA, CUDA_RUNTIME)}
    yield from _judged(check, known, {"driver": gpu.driver_version or gpu.kernel_module.version, **versions}, "fail")
    if software.uses_host_libraries(node):
        default = next((toolkit.version for toolkit in gpu.software.toolkits if toolkit.is_default), None)
        yield from _judged(check, known, {"CUDA toolkit": default}, "warn")


def judge_age(node: Node, versions: Mapping[str, str], is_chosen: bool) -> Iterator[Finding]:
    known = generation_of(node)
    findings = list(_judged(LOADED, known, versions, "fail" if is_chosen else "warn")) if known else []
    yield from (finding for finding in findings if finding.is_problem)
    if findings and not any(finding.is_problem for finding in findings):
        yield LOADED.passed(", ".join(f"{finding.component} {finding.observed}" for finding in findings))


def _judged(check: Check, known: Generation, versions: Mapping[str, str | None], worst: Status) -> Iterator[Finding]:
    """The first word of each name says what kind of software it is."""
    oldest = {"driver": known.driver, "CUDA": known.cuda, NCCL: known.nccl}
    for subject, version in versions.items():
        kind = subject.partition(" ")[0]
        if kind not in oldest or not version or not version[0].isdigit():
            continue
        compiles = kind == "CUDA" and NCCL not in subject and subject != CUDA_RUNTIME
        advised = known.native_cuda if compiles else oldest[kind]
        is_too_old, is_limited = (version_key(version) < version_key(first) for first in (oldest[kind], advised))
        wanted = f"{kind} {advised} or later"
        remedy = Remedy("configure", f"install {wanted}, or a build or image that has it.")
        # NCCL carries PTX, which the driver compiles at each start. PyTorch 2.7 ships such a build for Blackwell.
        is_only_slow = kind == "CUDA" and NCCL in subject
        status: Status = worst if is_too_old and not is_only_slow else "warn" if is_limited else "pass"
        yield check.finding(status, version, f"{wanted}, for {known.name}", remedy, subject)
