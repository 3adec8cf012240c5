"""Which vendor's accelerators a node has."""

from __future__ import annotations

import time

from .._base.host import Host
from .._probes import pci as pci_probe
from .._probes.pci import PciFacts
from . import listed
from .base import DeviceProcess, GpuFacts
from .interface import NodeVendor

VENDORS = {vendor.name: vendor for vendor in vars(listed).values() if isinstance(vendor, NodeVendor)}
OWN_PORTS = {vendor.own_ports.tool: vendor.own_ports for vendor in VENDORS.values() if vendor.own_ports}
_EXIT_S = 10


def detect(host: Host, pci: PciFacts) -> NodeVendor | None:
    """By PCI ids. The tool decides only where the bus shows no accelerator, as in some sandboxes."""
    most = max(VENDORS.values(), key=lambda vendor: len(_addresses(vendor, pci)))
    if _addresses(most, pci):
        return most
    return next((vendor for vendor in VENDORS.values() if vendor.has_tool(host)), None)


def probe(host: Host, pci: PciFacts) -> GpuFacts:
    vendor = detect(host, pci)
    if vendor is None:
        return GpuFacts()
    facts = vendor.probe(host, pci)
    if any(it.is_much_in_use for it in facts.devices) and not any(it.processes for it in facts.devices):
        time.sleep(_EXIT_S)  # A job that is ending leaves the list of processes before it gives its memory back.
        facts = vendor.probe(host, pci)
    facts.vendor, facts.pci_addresses = vendor.name, _addresses(vendor, pci)
    # A head node often has the driver's tools and no card.
    return facts if facts.pci_addresses or facts.devices else GpuFacts()


def processes(host: Host, vendor: NodeVendor | None = None) -> list[DeviceProcess]:
    """What uses the accelerators right now. Raises DeviceError if that cannot be told."""
    vendor = vendor or detect(host, pci_probe.probe(host))
    return vendor.processes(host) if vendor else []


def _addresses(vendor: NodeVendor, pci: PciFacts) -> list[str]:
    return [device.address for device in pci.devices if vendor.is_accelerator(device) and not device.physical_function]
