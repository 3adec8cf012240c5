"""The facts and readings that every vendor's accelerators have. Each vendor extends them with its own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Sequence

from .._base.host import Host
from .._base.problem import Parsed, Problem, parse_result

# The subject of a problem that kept the vendor's tool from listing the devices at all.
DEVICES = "devices"

# Keys of `DeviceSample.counters`.
CORRECTED = "corrected_memory_errors"
UNCORRECTED = "uncorrected_memory_errors"


@dataclass
class DeviceProcess:
    pid: int | None
    name: str  # the program, without its folder or arguments


@dataclass
class Accelerator:
    name: str = ""  # as findings name it, such as GPU3
    index: int = 0
    model: str | None = None
    pci_address: str | None = None
    serial: str | None = None
    uuid: str | None = None
    firmware_version: str | None = None
    memory_mib: int | None = None
    memory_used_mib: int | None = None
    temperature_c: float | None = None
    processes: list[DeviceProcess] = field(default_factory=list)
    is_coherent: bool = False  # it reaches the CPU and its memory over a link of its own, and not over PCIe
    slot: int | None = None  # of its module on the board

    @property
    def is_much_in_use(self) -> bool:
        """Whether a quarter of its memory is."""
        return bool(self.memory_mib) and 4 * (self.memory_used_mib or 0) >= (self.memory_mib or 0)


@dataclass
class GpuFacts:
    vendor: str | None = None  # None on a node without accelerators
    pci_addresses: list[str] = field(default_factory=list)  # what the bus shows, whatever the driver says
    designed_count: int | None = None  # where the board itself shows how many accelerators belong on it
    driver_version: str | None = None
    devices: Sequence[Accelerator] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    domain: str | None = None  # the same on all nodes whose accelerators are joined by their own links

    @property
    def is_coherent(self) -> bool:
        return any(device.is_coherent for device in self.devices)

    @property
    def installed_count(self) -> int:
        """Devices, which on some cards share a PCI address. The bus still shows one that the driver has lost."""
        return max(len(self.devices), len(self.pci_addresses))


class DeviceError(Exception):
    """The vendor's tool could not answer."""


def read_devices(host: Host, argv: Sequence[str], parse: Callable[[str], Parsed]) -> Parsed:
    """Run the vendor's tool and parse what it prints. Raises DeviceError."""
    problems: list[Problem] = []
    report = parse_result(host.run(argv), parse, DEVICES, problems)
    if report is None:
        raise DeviceError(problems[0].reason)
    return report


@dataclass
class DeviceSample:
    """One reading of an accelerator under load."""

    device: str  # as findings name it
    is_loaded: bool = False
    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    slowdown_reasons: list[str] = field(default_factory=list)  # only those that mean trouble
    pcie_generation: int | None = None
    max_pcie_generation: int | None = None
    temperature_c: float | None = None
    power_w: float | None = None
    counters: dict[str, int] = field(default_factory=dict)  # running totals of errors
