"""Ascend NPUs under load."""

from __future__ import annotations

from ..._base.host import Host
from ..base import CORRECTED, UNCORRECTED, DeviceSample
from .probe import AscendFacts, read_cards, read_table


def sample(host: Host) -> list[DeviceSample]:
    facts = AscendFacts(devices=read_table(host).devices)
    read_cards(host, facts)
    samples = [
        DeviceSample(chip.name, bool(chip.processes), temperature_c=chip.temperature_c) for chip in facts.devices
    ]
    for chip, reading in zip(facts.devices, samples):
        if chip.memory_errors:
            reading.counters = {CORRECTED: chip.memory_errors.corrected, UNCORRECTED: chip.memory_errors.uncorrected}
    return samples
