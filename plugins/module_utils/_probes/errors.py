"""The hardware errors that the kernel has logged or counted since boot."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Iterator

from .._base.host import Host
from .._base.problem import Problem
from .._base.text import to_float
from .._parsers import aer, kernel_errors, link_flaps
from .._parsers.kernel_errors import ErrorCount
from .._parsers.link_flaps import LinkFlaps
from .kernel_log import KernelLog
from .pci import DEVICES, PciFacts

# For each kind, the end of its file's name on any device, and on a root port for all that is below it.
_COUNTERS = {
    aer.CORRECTED: ("correctable", "cor"),
    aer.NON_FATAL: ("nonfatal", "nonfatal"),
    aer.FATAL: ("fatal", "fatal"),
}
_DAY_S = 24 * 3600


@dataclass
class ErrorFacts:
    counts: list[ErrorCount] = field(default_factory=list)
    has_log: bool = False
    problems: list[Problem] = field(default_factory=list)
    log_is_whole: bool = True
    link_flaps: list[LinkFlaps] | None = None  # in the last day; None without dmesg


def probe(host: Host, pci: PciFacts, log: KernelLog) -> ErrorFacts:
    """Join the counters and the logs. Each can have missed an error that another has, so the highest count holds."""
    merged: dict[tuple[str, str | None], ErrorCount] = {}
    logged = (count for text in log.texts for count in kernel_errors.parse(text))
    for count in (*_aer_counters(host, pci), *logged):
        other = merged.get((count.kind, count.part), count)
        most, last_s = max(count.count, other.count), max(count.last_s, other.last_s)
        merged[count.kind, count.part] = replace(count, count=most, last_s=last_s)
    facts = ErrorFacts(list(merged.values()), bool(log.texts), [log.problem] if log.problem else [], log.is_whole)
    if log.ring:
        # The ring buffer, since the journal is asked only for warnings, and a link that comes back is none.
        facts.link_flaps = link_flaps.parse(log.ring, (to_float(host.read("/proc/uptime")) or 0) - _DAY_S)
    return facts


def _aer_counters(host: Host, pci: PciFacts) -> Iterator[ErrorCount]:
    """The counts in sysfs, which Linux keeps from 4.19 on for devices that have AER."""
    devices = [device for device in pci.devices if host.exists(f"{DEVICES}/{device.address}/aer_dev_fatal")]
    for kind, (own_name, total_name) in _COUNTERS.items():
        # The totals are read first, so that an error which comes in between is not laid on the root port.
        unexplained = Counter(
            {
                port.address: host.read_int(f"{DEVICES}/{port.address}/aer_rootport_total_err_{total_name}") or 0
                for port in devices
                if not port.bridges
            }
        )
        counts: Counter[tuple[str, str]] = Counter()
        for device in devices:
            own = aer.parse_counters(kind, host.read(f"{DEVICES}/{device.address}/aer_dev_{own_name}") or "")
            counts.update({(its_kind, device.address): count for its_kind, count in own.items()})
            unexplained.subtract(dict.fromkeys([*device.bridges, device.address], sum(own.values())))
        counts.update({(kind, port): count for port, count in (+unexplained).items()})
        for (its_kind, address), count in (+counts).items():
            yield ErrorCount(its_kind, address, count, message=f"{DEVICES}/{address}/aer_*")
