"""One reading of an accelerator while a benchmark runs, in terms that every vendor shares."""

from __future__ import annotations

from dataclasses import dataclass, field

CORRECTED = "corrected_memory_errors"
UNCORRECTED = "uncorrected_memory_errors"


@dataclass
class DeviceSample:
    device: str  # as findings name it
    is_loaded: bool = False
    clock_mhz: int | None = None
    max_clock_mhz: int | None = None
    slowdown_reasons: list[str] = field(default_factory=list)  # only those that mean trouble
    pcie_generation: int | None = None
    max_pcie_generation: int | None = None
    temperature_c: float | None = None
    counters: dict[str, int] = field(default_factory=dict)  # running totals of errors
