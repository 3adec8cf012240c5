"""Facts about a node's Hygon DCUs."""

from __future__ import annotations

import posixpath
import re
import stat
from dataclasses import dataclass, field
from typing import Sequence

from ..._base.host import Host
from ..._base.problem import parse_result
from ..._base.text import find
from ..._probes.pci import DEVICES as PCI_DEVICES
from ..._probes.pci import PciDevice, PciFacts
from ..base import DEVICES, DeviceError, DeviceProcess, GpuFacts, read_devices
from . import rocm_smi
from .rocm_smi import Dcu

DTK = "/opt/dtk"
DETAILS = (
    "--showid",
    "--showproductname",
    "--showbus",
    "--showserial",
    "--showtemp",
    "--showmeminfo",
    "vram",
    "--json",
)

_VENDOR_ID = "1d94"
_TOOL_FOLDERS = ("/opt/hyhal/bin", f"{DTK}/bin")
_KFD_PROCESSES = "/sys/class/kfd/kfd/proc"


@dataclass
class DeviceFile:
    path: str
    exists: bool = False
    is_open_to_all: bool = False
    group: str | None = None  # if that group may read and write it
    users: list[str] | None = field(default_factory=list)  # the group's members; None if they cannot be listed


@dataclass
class DcuFacts(GpuFacts):
    devices: Sequence[Dcu] = field(default_factory=list)
    topology: rocm_smi.DcuTopology | None = None
    dtk_version: str | None = None
    setup_script: str | None = None
    device_files: list[DeviceFile] = field(default_factory=list)


def smi_command(host: Host, *arguments: str) -> list[str]:
    """Older toolkits have only their own `rocm-smi`, which takes the same options."""
    tool = next((tool for tool in ("hy-smi", "rocm-smi") if host.which(tool, _TOOL_FOLDERS)), "hy-smi")
    return [host.command_for(tool, _TOOL_FOLDERS), *arguments]


def read_cards(host: Host, *query: str) -> list[Dcu]:
    """The cards as they are now. Raises DeviceError."""
    return read_devices(host, smi_command(host, *query), rocm_smi.parse).devices


def probe(host: Host, pci: PciFacts) -> DcuFacts:
    facts = DcuFacts(
        driver_version=host.read("/sys/module/hycu/version") or host.read("/sys/module/hydcu/version"),
        dtk_version=_dtk_version(host),
        setup_script=f"{DTK}/env.sh" if host.exists(f"{DTK}/env.sh") else None,
        device_files=_device_files(host, [device.address for device in pci.devices if is_dcu(device)]),
    )
    report = parse_result(host.run(smi_command(host, *DETAILS)), rocm_smi.parse, DEVICES, facts.problems)
    if report is None:
        return facts  # above all after a hang, when each further call would be one more unkillable process
    facts.devices = report.devices
    queries = ((), ("--showtopo",), ("--healthcheck",))
    table, topology, health = host.run_all([smi_command(host, *query) for query in queries])
    facts.topology = parse_result(topology, rocm_smi.parse_topology, "topology", facts.problems)
    states = parse_result(health, rocm_smi.parse_health, "health", facts.problems) or {}
    summary = parse_result(table, rocm_smi.parse, "summary", facts.problems)
    rows = {row.index: row for row in summary.devices} if summary else {}
    facts.devices[0].processes = _processes(host)  # the driver lists them for the node, not by card
    for card in facts.devices:
        row = rows.get(card.index, card)
        card.performance_level, card.mode = row.performance_level, row.mode
        card.power_draw_w, card.power_limit_w = row.power_draw_w, row.power_limit_w
        card.health = states.get(card.index)
        read_errors(host, card)
    return facts


def _device_files(host: Host, pci_addresses: Sequence[str]) -> list[DeviceFile]:
    """The files that a job opens, and who may do so."""
    render_nodes = [path for at in pci_addresses for path in host.glob(f"{PCI_DEVICES}/{at}/drm/renderD*")]
    optional = ["/dev/mkfd"] if host.exists("/dev/mkfd") else []
    groups: dict[int, tuple[str, list[str] | None]] = {}
    files = []
    for path in ("/dev/kfd", *optional, *(f"/dev/dri/{posixpath.basename(node)}" for node in render_nodes)):
        status = host.stat(path)
        file = DeviceFile(path, status is not None, status is not None and _allows(status.st_mode, stat.S_IRWXO))
        if status and not file.is_open_to_all and _allows(status.st_mode, stat.S_IRWXG):
            if status.st_gid not in groups:
                groups[status.st_gid] = _group(host, status.st_gid)
            file.group, file.users = groups[status.st_gid]
        files.append(file)
    return files


def _allows(mode: int, who: int) -> bool:
    read_and_write = who & 0o666
    return mode & read_and_write == read_and_write


def _group(host: Host, gid: int) -> tuple[str, list[str] | None]:
    """Through getent, since a cluster's users usually come from a directory service."""
    fields = host.run(["getent", "group", str(gid)]).stdout.strip().split(":")
    if len(fields) != 4:
        return str(gid), None
    passwd = [line.split(":") for line in (host.read("/etc/passwd") or "").splitlines()]
    primary = [user[0] for user in passwd if user[3:4] == [str(gid)]]
    return fields[0], sorted({*filter(None, fields[3].split(",")), *primary})


def _dtk_version(host: Host) -> str | None:
    texts = (host.read(f"{DTK}/.dtk_version") or "", host.resolve(DTK))
    return find(r"dtk-(\d[\w.-]*)", " ".join(texts), re.IGNORECASE)


def read_errors(host: Host, card: Dcu) -> None:
    text = "\n".join(host.read(path) or "" for path in host.glob(f"{PCI_DEVICES}/{card.pci_address}/ras/*_err_count"))
    corrected, uncorrected = (re.findall(rf"^{kind}: (\d+)", text, re.MULTILINE) for kind in ("ce", "ue"))
    if corrected and uncorrected:
        card.corrected_errors, card.uncorrected_errors = sum(map(int, corrected)), sum(map(int, uncorrected))


def _processes(host: Host) -> list[DeviceProcess]:
    """Monitors open the driver too, but only a process that computes has queues."""
    pids = [pid for pid in host.list_dir(_KFD_PROCESSES) if pid.isdigit()]
    folders = {pid: f"{_KFD_PROCESSES}/{pid}/queues" for pid in pids}
    working = [pid for pid, folder in folders.items() if host.list_dir(folder) or not host.is_dir(folder)]
    return [DeviceProcess(int(pid), host.read(f"/proc/{pid}/comm") or "") for pid in working]


def processes(host: Host) -> list[DeviceProcess]:
    if not host.is_dir(_KFD_PROCESSES):
        raise DeviceError(f"{_KFD_PROCESSES} is missing, so the driver is not loaded")
    return _processes(host)


def is_dcu(device: PciDevice) -> bool:
    # Hygon's processors carry the same vendor id.
    return device.vendor_id == _VENDOR_ID and (device.device_id or "").startswith(("5", "6"))


def has_tool(host: Host) -> bool:
    return host.which("hy-smi", _TOOL_FOLDERS) is not None
