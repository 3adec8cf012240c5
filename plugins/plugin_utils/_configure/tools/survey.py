"""What a node's shell has said of the machine and of the toolkit's folder, and what that rules out."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ....module_utils._base.text import find
from ....module_utils._guard.busy import RESIDENT_PROCESSES, process_reason
from ....module_utils._probes.pci import PciDevice
from ....module_utils._vendors.base import DeviceProcess
from ....module_utils._vendors.registry import VENDORS as NODE_VENDORS
from ..._engine.progress import size
from ..._engine.shell import Said, root_prefix
from ..._model.run import Node
from ..._vendors.registry import VENDORS

_ELSEWHERE = "set readiness_tools_dir to another folder"
_MARGIN = 1.1  # for Python's compiled files, and the file system's own needs


@dataclass(frozen=True)
class MachineTraits:
    architecture: str
    glibc: str | None
    vendor: str | None
    chip: str | None  # its PCI device id
    driver: str | None


@dataclass
class NodeSurvey:
    """Raises KeyError or ValueError for an answer that is not whole."""

    machine: MachineTraits
    obstacle: str | None  # to any toolkit
    busy: str | None
    login: int
    free_bytes: int
    free_entries: int | None
    is_occupied: bool  # by a toolkit, whether or not it works
    placed: set[str]  # the identity and the checksum of one that works
    is_adopted: bool  # whether node and folder have noted each other, and nothing is left to clear away

    def lack_of_room(self, archive_bytes: int, unpacked_bytes: int, entries: int = 0) -> str | None:
        """The archive, its content and the old toolkit are all there at one time."""
        needed = archive_bytes + _MARGIN * unpacked_bytes
        if needed > self.free_bytes:
            return f"the toolkit needs {size(needed)} and {size(self.free_bytes)} are free; make room, or {_ELSEWHERE}"
        if self.free_entries is not None and _MARGIN * entries > self.free_entries:
            return (
                f"the toolkit has {entries} files and {self.free_entries} inodes are free; make room, or {_ELSEWHERE}"
            )
        return None


def read_survey(node: Node, said: Said) -> NodeSurvey:
    blocks, block_bytes, entries, free_entries = map(int, said["file_system"][0].split())
    return NodeSurvey(
        machine=_machine(node, said),
        obstacle=next(_obstacles(node, said), None),
        busy=node.busy.reason if node.busy else _busy(node, said),
        login=int(said["login"][0]),
        free_bytes=blocks * block_bytes + 1024 * sum(map(int, said.get("stale_kib", ()))),
        free_entries=free_entries if entries else None,  # Some file systems have no fixed number.
        is_occupied="occupied" in said,
        placed={*said.get("identity", ()), *said.get("checksum", ())} - {""},
        is_adopted="adopted" in said,
    )


def _machine(node: Node, said: Said) -> MachineTraits:
    devices = _pci_devices(said.get("pci", []))
    found = Counter(
        (name, it.device_id) for name, vendor in NODE_VENDORS.items() for it in devices if vendor.is_accelerator(it)
    )
    # Some sandboxes show no PCI bus, and then the vendor's tool decides.
    gpu = node.inspected and node.facts.gpu
    vendor, chip = found.most_common(1)[0][0] if found else (gpu.vendor if gpu else None, None)
    module = VENDORS[vendor].driver_module if vendor else None
    driver = find(rf"/sys/module/{module}/version:(\d[\d.]*)", "\n".join(said.get("module", ())))
    glibc = find(r"glibc (\d+\.\d+)", said["glibc"][0])
    return MachineTraits(said["architecture"][0], glibc, vendor, chip, driver or (gpu.driver_version if gpu else None))


def _pci_devices(lines: list[str]) -> list[PciDevice]:
    files: dict[str, dict[str, str]] = {}
    for line in lines:
        path, _colon, value = line.rpartition(":0x")
        folder, name = posixpath.split(path)
        files.setdefault(posixpath.basename(folder), {})[name] = f"{int(value, 16):0{len(value)}x}"
    return [PciDevice(at, it.get("vendor"), it.get("device"), it.get("class", "")) for at, it in files.items()]


def _busy(node: Node, said: Said) -> str | None:
    if node.options.ignore_busy:
        return None
    pairs = (line.partition(" ") for line in said.get("process", ()))
    processes = [DeviceProcess(int(pid), name) for pid, _space, name in pairs]
    in_slurm = "Slurm runs a job on it" if "slurm_step" in said and not node.options.slurm_job_id else None
    return process_reason(processes, [*RESIDENT_PROCESSES, *node.options.resident_processes]) or in_slurm


def _obstacles(node: Node, said: Said) -> Iterator[str]:
    folder, nearest = node.options.tools_dir, said["nearest"][0] or "/"
    options = said["mount_options"][0].split(",")
    if "privileged" not in said:
        yield "placing the toolkit needs root; let the user run sudo"
    if "missing" in said:
        yield f"{' and '.join(said['missing'])} must be installed on the node"
    if "foreign" in said:
        yield f"{nearest} is a file, or holds files that are not the toolkit's; {_ELSEWHERE}, which is empty or new"
    if "noexec" in options:
        yield f"{nearest} is mounted noexec, so no program can run from it; {_ELSEWHERE}"
    for place in said.get("unguarded", ()):
        shown = place.removeprefix(root_prefix(node.options.root))
        yield f"others than root can write to {shown}, and root will run what is in {folder}; {_ELSEWHERE}"
    for user in said.get("closed_to", ()):
        yield f"{user}, who runs the benchmarks, cannot enter {nearest}; {_ELSEWHERE}"
