"""Persistence mode, without which the driver forgets a GPU's settings whenever its last client exits."""

from __future__ import annotations

from typing import Mapping, Sequence

from .._base.host import Host
from .._vendors.nvidia.smi_xml import NvidiaGpu
from .nvidia import NvidiaSetting, SmiSetter, gpus_of
from .plan import Plan, targets_by_value
from .setting import Action

ON, OFF = "on", "off"


def plan(gpus: Sequence[NvidiaGpu]) -> Plan:
    current = {
        gpu.pci_address: ON if gpu.persistence else OFF
        for gpu in gpus
        if gpu.pci_address and gpu.persistence is not None
    }
    return Plan(current, dict.fromkeys(current, ON), "" if current else "no GPU has a persistence mode")


class GpuPersistence(NvidiaSetting):
    name = "gpu_persistence"
    boot_order = 50

    def survey(self, host: Host) -> Plan:
        return plan(gpus_of(host))

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        groups = targets_by_value(values).items()
        return [SmiSetter(host, addresses, "-pm", "1" if value == ON else "0") for value, addresses in groups]
