"""A node's replaceable parts, and how its accelerators reach its rails."""

from __future__ import annotations

from typing import Any

from ...module_utils._facts import NodeFacts
from ...module_utils._probes.pci import distance
from .run import Node


def parts(facts: NodeFacts) -> list[dict[str, Any]]:
    host = facts.host
    system = " ".join(filter(None, (host.manufacturer, host.product))) or None
    adapters = {port.device: port for port in facts.rdma.ports if not port.is_virtual_function}
    rows = [
        ("system", "system", system, host.serial, host.bios_version, None),
        *(
            ("accelerator", gpu.name, gpu.model, gpu.serial or gpu.uuid, gpu.firmware_version, gpu.pci_address)
            for gpu in facts.gpu.devices
        ),
        *(
            ("adapter", name, port.board_id, port.guid, port.firmware_version, port.pci_address)
            for name, port in adapters.items()
        ),
    ]
    keys = ("kind", "name", "model", "serial", "firmware_version", "pci_address")
    return [dict(zip(keys, row, strict=True)) for row in rows]


def topology(node: Node) -> dict[str, Any] | None:
    """The PCI distance from each accelerator to each rail. The vendor's tool is believed before the PCI tree."""
    accelerators, rails = node.facts.gpu.devices, node.networks.rails
    if not accelerators or not rails:
        return None
    told = getattr(getattr(node.facts.gpu, "topology", None), "links", {})
    on_bus = node.facts.pci.by_address()

    def between(name: str, address: str | None, rail: Any) -> str | None:
        if not rail.is_hca:
            return "own" if rail.pci_address == address else None
        ends = on_bus.get(address or ""), on_bus.get(rail.pci_address or "")
        return told.get(name, {}).get(rail.device) or (distance(ends[0], ends[1]) if ends[0] and ends[1] else None)

    return {
        "rails": [rail.name for rail in rails],
        "distances": {gpu.name: [between(gpu.name, gpu.pci_address, rail) for rail in rails] for gpu in accelerators},
    }
