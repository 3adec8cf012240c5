"""What NVIDIA GPUs need around the driver: Fabric Manager, GPUDirect RDMA and the container toolkit."""

from __future__ import annotations

from dataclasses import dataclass

from ..._base.host import Host
from ..._base.problem import Problem, parse_result
from ..._base.text import find, version_in, version_key
from ..._probes.processes import find_processes
from . import driver_container

_PEER_MEMORY_MODULES = {
    "nvidia_peermem": ("/sys/module/nvidia_peermem/version",),
    "nv_peer_mem": (
        "/sys/module/nv_peer_mem",
        "/sys/kernel/mm/memory_peers/nv_mem/version",
        "/sys/kernel/mm/memory_peers/nv_mem_nc/version",
    ),
}
_DMA_BUF_KERNEL = (5, 12)
_DMA_BUF_DRIVER = (515,)


@dataclass
class KernelModule:
    version: str | None = None
    is_open: bool = False


@dataclass
class FabricManager:
    is_running: bool = False
    version: str | None = None  # None where it is not installed on the host


@dataclass
class GpuDirectRoutes:
    peer_memory_module: str | None = None
    has_dma_buf: bool = False
    is_operator_managed: bool = False  # the GPU Operator's driver container loads the modules
    nv_peer_mem_version: str | None = None  # nvidia_peermem, in contrast, is part of the driver


def kernel_module(host: Host) -> KernelModule:
    banner = (host.read("/proc/driver/nvidia/version") or "").partition("\n")[0]
    version = find(r"\s(\d{3}\.\d+(\.\d+)?)\s", banner) or host.read("/sys/module/nvidia/version")
    return KernelModule(version, "Open Kernel" in banner)


def fabric_manager(host: Host, problems: list[Problem]) -> FabricManager:
    version = tool_version(host, "nv-fabricmanager", "fabric_manager", problems)
    return FabricManager(bool(find_processes(host, "nv-fabricmanager")), version)


def gpudirect(host: Host) -> GpuDirectRoutes:
    module = kernel_module(host)
    kernel = version_key(host.read("/proc/sys/kernel/osrelease") or "")
    loaded = (name for name, paths in _PEER_MEMORY_MODULES.items() if any(map(host.exists, paths)))
    return GpuDirectRoutes(
        peer_memory_module=next(loaded, None),
        has_dma_buf=module.is_open
        and kernel >= _DMA_BUF_KERNEL
        and version_key(module.version or "") >= _DMA_BUF_DRIVER,
        is_operator_managed=bool(host.list_dir(driver_container.ROOT)),
        nv_peer_mem_version=host.read("/sys/module/nv_peer_mem/version"),
    )


def has_device_links(host: Host) -> bool:
    """Without these links, a systemd reload takes the GPUs away from running containers."""
    return any("nvidia" in (host.read_link(f"/dev/char/{name}") or "") for name in host.list_dir("/dev/char"))


def tool_version(host: Host, tool: str, subject: str, problems: list[Problem]) -> str | None:
    """None without a problem where the tool is not installed."""
    return parse_result(host.run([tool, "--version"]), _parse_version, subject, problems) if host.which(tool) else None


def _parse_version(text: str) -> str:
    return version_in(r"(?i)version\b\D*(\d+(\.\d+)+)", text, "it")
