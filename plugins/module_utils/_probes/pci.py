"""The PCI tree from sysfs: who sits where, link widths, ACS and IOMMU mode."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

from .._base.host import Host
from .._base.text import ParseError, to_float
from .._parsers.pci_config import Acs, parse_acs

DEVICES = "/sys/bus/pci/devices"
NEAR = ("PIX", "PXB")

_SLOTS = "/sys/bus/pci/slots"
_ADDRESS = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})(?:\.([0-7]))?")
_BRIDGE_CLASS = "0604"
_NO_WIDTH = (0, 63, 255)  # what a function with no link of its own reports


@dataclass
class PciDevice:
    address: str
    vendor_id: str | None = None
    device_id: str | None = None
    class_id: str = ""
    driver: str | None = None
    numa_node: int | None = None
    host_bridge: str | None = None
    bridges: list[str] = field(default_factory=list)  # from the root port down
    link_width: int | None = None
    max_link_width: int | None = None
    link_speed_gt_s: float | None = None
    max_link_speed_gt_s: float | None = None
    iommu_type: str | None = None
    physical_function: str | None = None
    acs: Acs | None = None  # read for bridges only
    acs_unreadable: str | None = None


@dataclass
class PciFacts:
    devices: list[PciDevice] = field(default_factory=list)
    slots: dict[str, str] = field(default_factory=dict)  # the firmware's name for each, by `card_of` its address

    def by_address(self) -> dict[str, PciDevice]:
        return {device.address: device for device in self.devices}


def probe(host: Host) -> PciFacts:
    slots = {host.read(f"{_SLOTS}/{name}/address"): name for name in host.list_dir(_SLOTS)}
    return PciFacts(
        [read_device(host, address) for address in host.list_dir(DEVICES)],
        {card: name for card, name in slots.items() if card},
    )


def read_device(host: Host, address: str) -> PciDevice:
    folder = host.resolve(f"{DEVICES}/{address}")
    above = folder.split("/")[:-1]
    numa_node = host.read_int(f"{folder}/numa_node")
    device = PciDevice(
        address=address,
        vendor_id=_hex(host, f"{folder}/vendor"),
        device_id=_hex(host, f"{folder}/device"),
        class_id=_hex(host, f"{folder}/class") or "",
        driver=host.link_name(f"{folder}/driver"),
        numa_node=None if numa_node == -1 else numa_node,
        host_bridge=next((name for name in above if re.fullmatch(r"pci[0-9a-f]+:[0-9a-f]+", name)), None),
        bridges=[name for name in above if _ADDRESS.fullmatch(name)],
        link_width=_width(host, f"{folder}/current_link_width"),
        max_link_width=_width(host, f"{folder}/max_link_width"),
        link_speed_gt_s=to_float(host.read(f"{folder}/current_link_speed")),
        max_link_speed_gt_s=to_float(host.read(f"{folder}/max_link_speed")),
        iommu_type=host.read(f"{folder}/iommu_group/type"),
        physical_function=host.link_name(f"{folder}/physfn"),
    )
    if device.class_id.startswith(_BRIDGE_CLASS):
        try:
            device.acs = parse_acs(host.read_bytes(f"{folder}/config", 4096) or b"")
        except ParseError as error:
            device.acs_unreadable = str(error)
    return device


def _hex(host: Host, path: str) -> str | None:
    text = host.read(path)
    return text[2:].lower() if text and text.startswith("0x") else None


def _width(host: Host, path: str) -> int | None:
    width = host.read_int(path)
    return None if width in _NO_WIDTH else width


@lru_cache(maxsize=1024)
def normal_address(text: str) -> str | None:
    """A bus id as sysfs spells it, from `00000000:9B:00.0` or the kernel log's `0000:9b:00`."""
    match = _ADDRESS.fullmatch(text.strip().lower())
    if not match:
        return None
    domain, bus, slot, function = match.groups()
    return f"{int(domain, 16):04x}:{bus}:{slot}.{function or 0}"


def address_behind(host: Host, folder: str) -> str | None:
    """The address of the function behind a folder in /sys/class. None for a virtual device."""
    return normal_address(host.resolve(f"{folder}/device").rpartition("/")[2])


def card_of(address: str | None) -> str:
    """An address without its function number, which all functions of one device share."""
    return (address or "").partition(".")[0]


def _shared_bridges(one: PciDevice, other: PciDevice) -> list[str]:
    return [bridge for bridge, same in zip(one.bridges, other.bridges) if bridge == same]


def distance(one: PciDevice, other: PciDevice) -> str | None:
    """The class that `nvidia-smi topo -m` would print, or None where the tree does not show it."""
    if not one.bridges or not other.bridges:
        return None
    shared = len(_shared_bridges(one, other))
    if shared:
        return "PIX" if max(len(one.bridges), len(other.bridges)) - shared <= 1 else "PXB"
    if one.host_bridge == other.host_bridge:
        return "PHB"
    if one.numa_node is None or other.numa_node is None:
        return None
    return "NODE" if one.numa_node == other.numa_node else "SYS"


def bridges_between(one: PciDevice, other: PciDevice) -> list[str]:
    """The bridges that peer traffic crosses below the switch where the two paths meet."""
    shared = len(_shared_bridges(one, other))
    return one.bridges[shared:] + other.bridges[shared:]
