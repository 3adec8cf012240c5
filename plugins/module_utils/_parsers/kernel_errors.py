"""Hardware errors in the kernel log, in the wordings of Linux 3.10 to 6.x.

The messages are those of drivers/pci/pcie, drivers/firmware/efi/cper.c, arch/x86/kernel/cpu/mce, drivers/edac,
drivers/nvme/host and mlx5's health.c, events.c and cmd.c.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from . import aer

CONTAINED = "pcie_contained"  # a port has cut off its link
NOT_RECOVERED = "pcie_not_recovered"
HOST_UNCORRECTED = "host_uncorrected"
HOST_CORRECTED = "host_corrected"
HOST_BEFORE_BOOT = "host_before_boot"
DISK_LOST = "disk_lost"
DISK_RESET = "disk_reset"
DISK_MEDIUM = "disk_medium"
ADAPTER_FATAL = "adapter_fatal"
ADAPTER_RECOVERED = "adapter_recovered"
ADAPTER_ASSERT = "adapter_assert"
ADAPTER_HOT = "adapter_hot"
ADAPTER_MODULE = "adapter_module"

_PCI = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_SEVERITY = r"(?P<severity>Correct(?:ed|able)|Uncorrect(?:ed|able) \((?:Non-)?Fatal\))"
_WORTH_READING = (
    "AER",
    "PCIe Bus",
    "status",
    "DPC",
    "recovery",
    "Hardware Error",
    "EDAC",
    "ardware memory",
    "nvme",
    "mlx5",
)
_STAMP = re.compile(r"\[ *(\d{1,12}\.\d+)\]")
_DEVICE = re.compile(rf" ({_PCI})(?::pcie\d+)?: ")
_RECEIVED = re.compile(
    rf"{_SEVERITY} error (?:message )?received(?::| from) (?:id=(?P<id>[0-9a-f]{{4}})|(?P<source>{_PCI}))"
)
_BUS_ERROR = re.compile(rf"PCIe Bus Error: severity={_SEVERITY}")
_REGISTERS = re.compile(r"(?:error status/mask=|aer_status: 0x)([0-9a-f]{8})(?:/|, aer_mask: 0x)([0-9a-f]{8})")
_RECORD = re.compile(
    r"(\{\d+\})?\[Hardware Error\]: +(?:Error \d+, type: (\w+)|section_type: (.*)|device_id: (\S+)|fru_text: (.*))"
)
_BANK = re.compile(
    r"\[Hardware Error\]: CPU[ :](\d{1,6})(?:: Machine Check( Exception)?: \w+ Bank \d+: "
    r"| .*_STATUS\[.*\]: 0x)([0-9a-f]{16})"
)
_ADAPTER_SEVERITY = re.compile(r"Health issue observed, .*severity\((\d)\)")

# Each pattern may name the `part`, which otherwise is the PCI device that the line is about, and a `count`.
_NVME = rf"nvme (?P<part>nvme\d+|{_PCI}): "
_PLAIN = [
    (kind, re.compile(pattern))
    for kind, pattern in (
        (CONTAINED, r"DPC:? containment event"),
        (NOT_RECOVERED, r"(?:AER|DPC): [Dd]evice recovery failed"),
        (HOST_UNCORRECTED, r"EDAC MC\d+: (?P<count>[1-9]\d{0,9}) UE (?:.*? )?on (?P<part>.{1,80}?) \("),
        (HOST_CORRECTED, r"EDAC MC\d+: (?P<count>[1-9]\d{0,9}) CE (?:.*? )?on (?P<part>.{1,80}?) \("),
        (HOST_UNCORRECTED, r"Uncorrected hardware memory error|due to hardware memory corruption"),
        (HOST_CORRECTED, r"Machine check events logged"),
        # Error 16 is a probe that met another, as when a driver is bound again. A later one finds the disk.
        (DISK_LOST, _NVME + r"(?:Removing after probe failure(?! status: -16\b)|Disabling device after reset failure)"),
        (
            DISK_LOST,
            rf"nvme(?:: probe of| ) ?(?P<part>{_PCI})(?:: probe with driver nvme)? failed with error -(?!16\b)",
        ),
        (
            DISK_RESET,
            _NVME + r"(?:controller is down|(?:I/O .* timeout|Failed status: \w+), (?:reset|disable) controller)",
        ),
        (DISK_RESET, _NVME + r"(?:resetting controller due to persistent|Device not ready; aborting (?:reset|init))"),
        (DISK_MEDIUM, r"critical medium error, dev (?P<part>nvme\d+)"),
        (
            ADAPTER_FATAL,
            r"mlx5_core .*(?:health compromised|Fatal error \d+ detected|health recovery (?:failed|flow aborted))",
        ),
        (ADAPTER_FATAL, r"mlx5_core .*(?:PCI slot is unavailable|timeout\. Will cause a leak of a command resource)"),
        (ADAPTER_RECOVERED, r"mlx5_core .*health re[cv]overy succee?ded"),  # some kernels misspell it
        (ADAPTER_HOT, r"mlx5_core .*High [Tt]emperature"),
        (ADAPTER_MODULE, r"mlx5_core .*Port module event\[error\]"),
    )
]
_PCIE_RECORDS = {"corrected": aer.CORRECTED, "recoverable": aer.NON_FATAL, "fatal": aer.FATAL}
_BANK_UNCORRECTED, _BANK_ENABLED, _BANK_DEFERRED = 1 << 61, 1 << 60, 1 << 44
# The kernel reads what was left in the banks while it starts.
_BOOT_S = 60
_MLX5_ERROR_LEVEL = 3


@dataclass
class ErrorCount:
    """All errors of one kind of one part."""

    kind: str
    part: str | None  # a PCI address, or the kernel's name for a CPU, memory module or disk
    count: int = 1
    last_s: float = 0.0  # since boot; it still tells of a new error where old lines have been overwritten
    message: str = ""  # the latest line


def parse(text: str) -> list[ErrorCount]:
    reader = _ErrorReader()
    for line in text.splitlines():
        if any(word in line for word in _WORTH_READING):
            reader.read(line[:1000])
    totals: dict[tuple[str, str | None], ErrorCount] = {}
    for event in reader.events:
        earlier = totals.get((event.kind, event.part))
        event.count += earlier.count if earlier else 0
        totals[event.kind, event.part] = event
    return list(totals.values())


class _ErrorReader:
    """One error takes several lines, and a later one can tell more of it."""

    def __init__(self) -> None:
        self.events: list[ErrorCount] = []
        self._announced: ErrorCount | None = None  # by a root port, and not yet by the device that had it
        self._latest: dict[str | None, ErrorCount] = {}  # each device's PCIe error whose registers may follow
        self._record_severity = ""
        self._record_part: str | None = None
        self._gives_severity: set[str | None] = set()
        self._seconds, self._message = 0.0, ""

    def read(self, line: str) -> None:
        stamp, named = _STAMP.match(line), _DEVICE.search(line)
        self._seconds = float(stamp[1]) if stamp else self._seconds
        self._message = " ".join(line[stamp.end() if stamp else 0 :].split(" kernel: ", 1)[-1].split())[:240]
        device = named[1] if named else None
        for kind, pattern in _PLAIN:
            match = pattern.search(line)
            if match:
                fields = match.groupdict()
                self._add(kind, fields.get("part", device)).count = int(fields.get("count", 1))
                return
        if device:
            self._read_pcie(line, device)
            self._read_syndrome(line, device)
        elif "[Hardware Error]" in line:
            self._read_record(line)
            self._read_bank(line)

    def _add(self, kind: str, part: str | None) -> ErrorCount:
        self.events.append(ErrorCount(kind, part, 1, self._seconds, self._message))
        return self.events[-1]

    def _read_pcie(self, line: str, device: str) -> None:
        received, error, registers = _RECEIVED.search(line), _BUS_ERROR.search(line), _REGISTERS.search(line)
        if received:
            self._announced = self._add(_pcie_kind(received["severity"]), _source(received, device))
        elif error:
            kind, announced = _pcie_kind(error["severity"]), self._announced
            event = announced if announced and announced.kind == kind else self._add(kind, device)
            event.part, event.message = device, self._message
            self._latest[device], self._announced = event, None
        elif registers and device in self._latest:
            event = self._latest.pop(device)
            event.kind = aer.refined(event.kind, int(registers[1], 16), int(registers[2], 16))

    def _read_syndrome(self, line: str, device: str) -> None:
        """Firmware that gives a severity also reports trifles, and repeats each on the older line."""
        rated = _ADAPTER_SEVERITY.search(line)
        if rated:
            self._gives_severity.add(device)
            if int(rated[1]) <= _MLX5_ERROR_LEVEL:
                self._add(ADAPTER_ASSERT, device)
        elif re.search(r"mlx5_core .* synd 0x0*[1-9a-f]\w*: ", line) and device not in self._gives_severity:
            self._add(ADAPTER_ASSERT, device)

    def _read_record(self, line: str) -> None:
        """A record from the firmware. One without a number was kept from before the boot."""
        match = _RECORD.search(line)
        if not match:
            return
        number, severity, section, device, label = match.groups()
        if severity:
            self._record_severity, self._record_part = severity, None
        elif label:
            self._record_part = label.strip() or None
        elif self._record_severity not in _PCIE_RECORDS:
            return
        elif device and number:
            self._latest[device] = self._add(_PCIE_RECORDS[self._record_severity], device)
        elif section and not number:
            if self._record_severity == "fatal" and re.search("memory|processor|PCIe", section):
                self._add(HOST_BEFORE_BOOT, self._record_part)
        elif section and re.search("memory|processor", section):
            self._add(HOST_CORRECTED if self._record_severity == "corrected" else HOST_UNCORRECTED, self._record_part)

    def _read_bank(self, line: str) -> None:
        match = _BANK.search(line)
        if not match:
            return
        cpu, is_exception, status = f"CPU{match[1]}", match[2], int(match[3], 16)
        # Only AMD has deferred errors, and only its decoder prints _STATUS.
        is_uncorrected = status & _BANK_UNCORRECTED or ("_STATUS" in line and status & _BANK_DEFERRED)
        if is_exception or self._seconds > _BOOT_S:
            self._add(HOST_UNCORRECTED if is_uncorrected else HOST_CORRECTED, cpu)
        elif is_uncorrected and status & _BANK_ENABLED:  # What firmware leaves behind at each boot is not enabled.
            self._add(HOST_BEFORE_BOOT, cpu)


def _pcie_kind(severity: str) -> str:
    return aer.NON_FATAL if "Non-Fatal" in severity else aer.FATAL if "Fatal" in severity else aer.CORRECTED


def _source(received: re.Match[str], port: str) -> str:
    """Early kernels print the bare id. Some ports always give 0, and then stand for the source themselves."""
    number = int(received["id"] or "0", 16)
    source = received["source"] or f"{port.partition(':')[0]}:{number >> 8:02x}:{number >> 3 & 0x1F:02x}.{number & 7}"
    return port if source.endswith(":00:00.0") else source
