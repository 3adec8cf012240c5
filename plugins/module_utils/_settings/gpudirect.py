"""GPUDirect RDMA: loads nvidia_peermem where neither DMA-BUF nor another module serves."""

from __future__ import annotations

from typing import Mapping

from .._base.errors import SettingError
from .._base.host import Host
from .._vendors.nvidia import stack
from .nvidia import NvidiaSetting
from .plan import Plan
from .setting import Action, Command

MODULE = "nvidia_peermem"
LOADED, NOT_LOADED = "loaded", "not loaded"


def plan(facts: stack.GpuDirectRoutes) -> Plan:
    current = {MODULE: LOADED if facts.peer_memory_module == MODULE else NOT_LOADED}
    if facts.is_operator_managed:
        return Plan(current, note="the GPU Operator manages the driver's modules")
    if facts.peer_memory_module != MODULE and (facts.peer_memory_module or facts.has_dma_buf):
        return Plan(current, note=f"{facts.peer_memory_module or 'DMA-BUF'} already serves")
    return Plan(current, {MODULE: LOADED})


class GpuDirect(NvidiaSetting):
    name = "gpudirect"
    boot_order = 70

    def survey(self, host: Host) -> Plan:
        return plan(stack.gpudirect(host))

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        # `modprobe -r` would also unload the GPU driver, if nothing else happened to be using it.
        load, unload = _Load(["modprobe", MODULE]), Command(["rmmod", MODULE])
        return [load if value == LOADED else unload for value in values.values()]


class _Load(Command):
    def run(self, host: Host) -> None:
        try:
            super().run(host)
        except SettingError as error:
            rdma = host.read("/sys/module/mlx5_core/version") or "the distribution's"
            versions = f"GPU driver {stack.kernel_module(host).version}, RDMA driver {rdma}"
            advice = "The module must be built after NVIDIA's RDMA drivers are installed"
            raise SettingError(f"{error} ({versions}). {advice}") from error
