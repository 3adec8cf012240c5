"""Hygon DCUs under load."""

from __future__ import annotations

from ..._base.host import Host
from ..base import CORRECTED, UNCORRECTED, DeviceSample
from .probe import DETAILS, processes, read_cards, read_errors


def sample(host: Host) -> list[DeviceSample]:
    samples, is_loaded = [], bool(processes(host))
    for card in read_cards(host, *DETAILS):
        read_errors(host, card)
        counters = {CORRECTED: card.corrected_errors, UNCORRECTED: card.uncorrected_errors}
        known = {name: count for name, count in counters.items() if count is not None}
        samples.append(DeviceSample(card.name, is_loaded, temperature_c=card.temperature_c, counters=known))
    return samples
