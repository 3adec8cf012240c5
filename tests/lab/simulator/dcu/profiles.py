"""Servers with Hygon DCUs."""

from .. import assemble as parts
from ..framework import add_bash, add_pytorch
from ..registry import profile
from .card import VENDOR, Dcu, DcuDriver


@profile
def dcu(machine):
    """8 Hygon K100_AI on PCIe, rails mlx5_0 to mlx5_3 at 200 Gb/s, DTK 25.04, NUMA balancing on"""
    machine.product, machine.cpu_model = "DCU Server", "Hygon C86 7490 64-core Processor"
    machine.memory_kib, machine.numa_balancing = 1056462848, int(not machine.tuned)
    machine.driver = DcuDriver()
    parts.add_management(machine)
    parts.add_device(machine, None, VENDOR, 0x1451, 0x080600)  # the processor's own functions share the vendor id
    for index in range(4):
        switch = parts.add_switch(machine, parts.add_root_port(machine, index // 2, 4))
        for _ in range(2):
            device = parts.add_device(machine, parts.add_slot(machine, switch), VENDOR, 0x6210, 0x0B4000, driver="hycu")
            card = Dcu(index=len(machine.accelerators), address=device.address, model="K100_AI", memory_mib=65520)
            card.tflops = 110
            machine.accelerators.append(card)
        parts.add_rail(machine, parts.add_slot(machine, switch), f"mlx5_{index}", parts.CONNECTX6, 200)
    parts.add_rdma_stack(machine, "23.10-3.2.2.0")
    parts.add_tool(machine, "hy-smi", "dcu.hy_smi", "/opt/hyhal/bin")
    parts.add_benchmarks(machine)
    for name in parts.COLLECTIVE_TESTS:
        parts.add_tool(machine, name, "nvidia.nccl_tests", "/opt/rccl-tests/build")
    add_pytorch(machine, "2.4.1", hip="6.1.25065")
    add_bash(machine)
