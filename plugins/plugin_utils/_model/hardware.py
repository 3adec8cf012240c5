"""A node's replaceable parts, and how its accelerators reach its rails."""

from __future__ import annotations

from ...module_utils._facts import NodeFacts
from ...module_utils._probes.pci import PciDevice, card_of, distance
from .networks import Rail
from .report_types import PartKind, PartRecord, TopologyRecord
from .run import Node


def parts(facts: NodeFacts) -> list[PartRecord]:
    host, gpus = facts.host, facts.gpu.devices
    system = " ".join(filter(None, (host.manufacturer, host.product))) or None
    adapters = {port.device: port for port in facts.rdma.ports if not port.is_virtual_function}
    # Every PCIe card calls itself the first module, so the numbers tell a place only if they differ.
    is_board = len({gpu.slot for gpu in gpus}) == len(gpus) > 1
    modules = {gpu.name: f"module {gpu.slot}" for gpu in gpus if is_board and gpu.slot is not None}

    def part(
        kind: PartKind, name: str, model: str | None, serial: str | None, firmware: str | None, address: str | None
    ) -> PartRecord:
        slot = facts.pci.slots.get(card_of(address))
        return {
            "kind": kind,
            "name": name,
            "model": model,
            "serial": serial,
            "firmware_version": firmware,
            "pci_address": address,
            "slot": modules.get(name) or (slot and f"slot {slot}"),
        }

    return [
        part("system", "system", system, host.serial, host.bios_version, None),
        *(
            part("accelerator", it.name, it.model, it.serial or it.uuid, it.firmware_version, it.pci_address)
            for it in gpus
        ),
        *(
            part("adapter", name, it.board_id, it.guid, it.firmware_version, it.pci_address)
            for name, it in adapters.items()
        ),
        *(part("drive", it.name, it.model, it.serial, it.firmware_version, it.pci_address) for it in host.drives or ()),
    ]


def dma_functions(node: Node) -> dict[str, PciDevice]:
    """By rail, its adapter's Data Direct function."""
    rails = {rail.name for rail in node.networks.rails}
    addresses = {port.name: port.dma_address for port in node.facts.rdma.ports if port.dma_address}
    tree = node.facts.pci.by_address() if addresses else {}
    return {name: tree[address] for name, address in addresses.items() if name in rails and address in tree}


def topology(node: Node) -> TopologyRecord | None:
    """The PCI distance from each accelerator to each rail. The vendor's tool is believed before the PCI tree."""
    accelerators, rails = node.facts.gpu.devices, node.networks.rails
    if not accelerators or not rails:
        return None
    told = getattr(getattr(node.facts.gpu, "topology", None), "links", {})
    on_bus = node.facts.pci.by_address()

    def between(name: str, address: str | None, rail: Rail) -> str | None:
        if not rail.is_hca:
            return "own" if rail.pci_address == address else None
        ends = on_bus.get(address or ""), on_bus.get(rail.pci_address or "")
        return told.get(name, {}).get(rail.device) or (distance(ends[0], ends[1]) if ends[0] and ends[1] else None)

    return {
        "rails": [rail.name for rail in rails],
        "distances": {gpu.name: [between(gpu.name, gpu.pci_address, rail) for rail in rails] for gpu in accelerators},
    }
