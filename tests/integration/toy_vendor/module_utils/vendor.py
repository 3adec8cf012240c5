"""A vendor that exists only in a test. Its tool prints a line for each card: address, serial number and fan speed."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..base import Accelerator, GpuFacts
from ..dcu.collectives import RCCL_TESTS
from ..interface import NodeVendor


@dataclass
class ToyFacts(GpuFacts):
    fans_rpm: dict[str, int] = field(default_factory=dict)


def _probe(host, _pci):
    facts = ToyFacts(driver_version="1.0")
    for index, line in enumerate(host.run(["toy-smi"]).stdout.splitlines()):
        address, serial, rpm = line.split()
        facts.devices.append(Accelerator(f"TOY{index}", index, "Toy T1", address, serial, None, "1", 65536, 40))
        facts.fans_rpm[f"TOY{index}"] = int(rpm)
    return facts


TOY = NodeVendor(
    name="toy",
    label="Toy",
    facts_type=ToyFacts,
    is_accelerator=lambda device: device.vendor_id == "f00d",
    has_tool=lambda host: bool(host.which("toy-smi")),
    probe=_probe,
    processes=lambda _host: [],
    suite=RCCL_TESTS,
    tools=("toy-smi",),
)
