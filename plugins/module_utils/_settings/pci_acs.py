"""Stops the bridges between GPUs, and between GPUs and rails, from sending peer traffic through the root complex."""

from __future__ import annotations

import errno
import struct
from dataclasses import dataclass
from itertools import combinations, product
from typing import Iterable, Mapping, Sequence

from .._base.errors import SettingError
from .._base.host import Host
from .._probes import pci
from .._probes.host import is_virtual_machine
from .._vendors import registry
from . import record
from .plan import Plan
from .setting import Action, Setting, quoted_path

# The three bits that redirect, with SrcValid and UpstreamFwd, which the kernel sets along with them (pci_regs.h).
_CLEARED_BITS = 0x3D
_DATA_DIRECT = ("15b3", "2100")  # the second DMA path of a ConnectX-8 on Grace Blackwell


def bridges_on_paths(facts: pci.PciFacts, ends: Iterable[tuple[str | None, str | None]]) -> list[str]:
    """The bridges between those pairs of devices that share a switch. Other paths cross the root complex anyway."""
    devices = facts.by_address()
    pairs = [(devices[one], devices[other]) for one, other in ends if one in devices and other in devices]
    near = [pair for pair in pairs if pci.distance(*pair) in pci.NEAR]
    return sorted({bridge for pair in near for bridge in pci.bridges_between(*pair)})


def reason_to_keep_acs(facts: pci.PciFacts, is_guest: bool) -> str | None:
    if is_guest:
        return "this is a virtual machine, which needs ACS"
    passed_through = [device.address for device in facts.devices if "vfio" in (device.driver or "")]
    if passed_through:
        return f"{passed_through[0]} is bound to VFIO, and ACS is what isolates it"
    if any((device.vendor_id, device.device_id) == _DATA_DIRECT for device in facts.devices):
        return "ConnectX-8 Data Direct needs particular ACS bits switched on"
    return None


def plan(facts: pci.PciFacts, bridges: Iterable[str]) -> Plan:
    states = {device.address: device.acs for device in facts.devices if device.acs}
    wanted = {
        address: acs.control & ~_CLEARED_BITS if acs.redirects else acs.control
        for address, acs in states.items()
        if address in set(bridges)
    }
    return Plan(
        {address: f"0x{acs.control:04x}" for address, acs in states.items()},
        {address: f"0x{control:04x}" for address, control in wanted.items()},
        "" if wanted else "no bridge on the chosen paths has ACS",
    )


@dataclass
class PciAcs(Setting):
    name = "pci_acs"
    boot_order = 10
    ineffective_hint = "The kernel or the platform ignored the write."

    bridges: Sequence[str] = ()
    rails: Sequence[str] = ()
    force: bool = False
    between_gpus: bool = False

    def survey(self, host: Host) -> Plan:
        facts = pci.probe(host)
        named = [*(_named_bridge(facts, name) for name in self.bridges), *self._bridges_of_paths(host, facts)]
        # Bridges that an earlier call cleared stay in the boot script.
        earlier = record.originals(host, self.name)
        for device in facts.devices:
            if device.acs_unreadable and device.address in (*named, *earlier):
                raise SettingError(f"cannot read ACS of {device.address}: {device.acs_unreadable}")
        return plan(facts, [*named, *earlier])

    def _bridges_of_paths(self, host: Host, facts: pci.PciFacts) -> list[str]:
        rails = {name: pci.address_behind(host, f"/sys/class/infiniband/{name}") for name in self.rails}
        for name, address in rails.items():
            if address is None:
                raise SettingError(f"{name} is not an RDMA device on the PCI bus")
        vendor = registry.detect(host, facts)
        gpus = [device.address for device in facts.devices if vendor and vendor.is_accelerator(device)]
        peers = combinations(gpus if self.between_gpus else [], 2)
        return bridges_on_paths(facts, [*product(gpus, rails.values()), *peers])

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        return [_WriteControl(host, address, value) for address, value in values.items()]

    def refusal(self, host: Host) -> str | None:
        reason = None if self.force else reason_to_keep_acs(pci.probe(host), is_virtual_machine(host))
        return reason and f"refusing to clear ACS: {reason}. The option force overrides this"

    def boot_preamble(self, host: Host) -> list[str]:
        if self.force:
            return []
        return [
            f"for device in {quoted_path(host, '/sys/bus/pci/drivers')}/*vfio*/*:*; do",
            '  [ ! -e "$device" ] || { echo "$0: ACS stays on, because $device is bound to VFIO" >&2; exit 1; }',
            "done",
        ]


def bridge_address(name: str) -> str | None:
    """lspci leaves out the domain 0000, and so may the user."""
    return pci.normal_address(name) or pci.normal_address(f"0000:{name}")


def _named_bridge(facts: pci.PciFacts, name: str) -> str:
    device = facts.by_address().get(bridge_address(name) or "")
    if device is None or not (device.acs or device.acs_unreadable):
        raise SettingError(f"{name} is not a PCI bridge with ACS")
    return device.address


class _WriteControl(Action):
    def __init__(self, host: Host, address: str, value: str) -> None:
        acs = pci.read_device(host, address).acs
        try:
            self.word = struct.pack("<H", int(value, 16))
        except (ValueError, struct.error) as error:
            raise SettingError(f"{value!r} is not a value for ACS of {address}") from error
        if acs is None:
            raise SettingError(f"cannot read ACS of {address}")
        self.acs = acs
        self.config = host.resolve(f"{pci.DEVICES}/{address}/config")

    def run(self, host: Host) -> None:
        try:
            host.write_at(self.config, self.acs.control_offset, self.word)
        except OSError as error:
            hint = "; kernel lockdown, which Secure Boot turns on, forbids it" if error.errno == errno.EPERM else ""
            raise SettingError(f"cannot write {self.config}: {error.strerror}{hint}") from error

    def shell(self, host: Host) -> str:
        """Firmware can renumber the buses, so the script writes only to the same model with ACS at the same place."""
        config = quoted_path(host, self.config)
        found = host.read_bytes(self.config, 4096) or b""

        def holds(offset: int, data: bytes) -> str:
            expected = "".join(f" {byte:02x}" for byte in data)
            return f'[ "$(od -An -tx1 -j{offset} -N{len(data)} {config})" = "{expected}" ]'

        octal = "".join(f"\\{byte:03o}" for byte in self.word)
        place = f"bs=2 seek={self.acs.control_offset // 2} count=1 conv=notrunc status=none"
        return " &&\n  ".join(
            [
                holds(0, found[:4]),
                holds(self.acs.offset, found[self.acs.offset : self.acs.offset + 2]),
                f"printf '{octal}' | dd of={config} {place}",
                holds(self.acs.control_offset, self.word),
            ]
        )
