"""Ethernet cards that look like a RoCE fabric, but have no RDMA device.

Nearly every server has a card that could do RDMA, so being able to is no evidence. Its place or its use must be.
"""

from __future__ import annotations

from ....module_utils._facts import NodeFacts
from ....module_utils._probes.network import Interface
from ....module_utils._probes.pci import NEAR, PciDevice, card_of, distance
from ..._model.networks import Networks, is_within
from .rails import stacked_on

_ETHERNET_CLASS = "0200"
_MELLANOX = "15b3"
# The network drivers of cards that can do RoCE, and the module that gives each its RDMA device.
_RDMA_MODULES = {
    "mlx5_core": "mlx5_ib",
    "mlx4_core": "mlx4_ib",
    "bnxt_en": "bnxt_re",
    "ice": "irdma",
    "ionic": "ionic_rdma",
}
_SLOWEST_FABRIC_MBITS_S = 40_000


def rdma_module(card: PciDevice) -> str | None:
    return "mlx5_ib" if card.vendor_id == _MELLANOX and card.driver is None else _RDMA_MODULES.get(card.driver or "")


def idle_roce_adapters(facts: NodeFacts, networks: Networks, storage_subnets: list[str]) -> list[PciDevice]:
    """The first function of each. Bonded ports share one RDMA device, so a card is judged as a whole."""
    if networks.management is None:
        return []
    tree, management = facts.pci.by_address(), networks.management.interface
    fabric = [rail for rail in networks.rails if not networks.is_management(rail)]
    rail_models = {tree[rail.pci_address].device_id for rail in fabric if rail.pci_address in tree}
    if fabric and (networks.fabric != "Ethernet" or not fabric[0].is_hca):
        return []
    accelerators = [tree[address] for address in facts.gpu.pci_addresses]

    def looks_like_a_rail(card: PciDevice) -> bool:
        own = [it for it in facts.network.interfaces if card_of(it.pci_address) == card_of(card.address)]
        names = stacked_on([interface.name for interface in own], facts.network)
        addresses = [address for it in facts.network.interfaces if it.name in names for address in it.addresses]
        if management in names or any(is_within(address, storage_subnets) for address in addresses) or _is_slow(own):
            return False
        is_near = any(distance(card, accelerator) in NEAR for accelerator in accelerators)
        if fabric:
            return is_near and card.device_id in rail_models
        return is_near or card.driver is None or (bool(addresses) and any(it.mbits_s for it in own))

    driven = {card_of(port.pci_address) for port in facts.rdma.ports}
    cards: dict[str, PciDevice] = {}
    for device in facts.pci.devices:
        if device.class_id.startswith(_ETHERNET_CLASS) and rdma_module(device) and not device.physical_function:
            cards.setdefault(card_of(device.address), device)
    return [card for slot, card in cards.items() if slot not in driven and looks_like_a_rail(card)]


def _is_slow(interfaces: list[Interface]) -> bool:
    rates = [interface.mbits_s for interface in interfaces if interface.mbits_s]
    return bool(rates) and max(rates) < _SLOWEST_FABRIC_MBITS_S
