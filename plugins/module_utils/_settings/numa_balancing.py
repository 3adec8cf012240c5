"""The kernel's automatic NUMA balancing, whose page moves stall an accelerator that has the pages mapped."""

from __future__ import annotations

from typing import Mapping

from .._base.host import Host
from .plan import Plan
from .setting import Action, Setting, WriteAttribute

_TARGET = "kernel.numa_balancing"
_PATH = "/proc/sys/kernel/numa_balancing"


def plan(current: int | None) -> Plan:
    if current is None:
        return Plan(note="this kernel has no NUMA balancing")
    return Plan({_TARGET: str(current)}, {_TARGET: "0"})


class NumaBalancing(Setting):
    name = "numa_balancing"
    boot_order = 25

    def survey(self, host: Host) -> Plan:
        return plan(host.read_int(_PATH))

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        return [WriteAttribute(_PATH, value) for value in values.values()]
