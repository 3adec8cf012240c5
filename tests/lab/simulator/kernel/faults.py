"""Errors that the kernel logs or counts. The wordings are those of Linux 6.12, in the files named below."""

from .. import SimulationError
from .. import assemble as parts
from ..registry import fault
from . import aer


def _root_port(machine, device):
    bridges = machine.bridges_above(machine.pick_device(device).address)
    if not bridges:
        raise SimulationError(f"That fault needs PCI bridges, which {machine.name} does not have.")
    return bridges[0]


def _happened(machine, function, severity, name, count=1):
    machine.kernel_log += aer.log(machine, function, severity, name)
    files = machine.files
    files.update(aer.counted(machine, lambda path: files.get(path, ""), function.address, severity, name, count))


def _happens_under_load(machine, function, severity, name, count=1):
    machine.quirks.setdefault("logs_under_load", []).extend(aer.log(machine, function, severity, name))
    machine.quirks.setdefault("aer_under_load", []).append([function.address, severity, name, count])


@fault
def pcie_fatal(machine, device):
    """the root port above an accelerator or HCA had a fatal error, which no driver logged"""
    _happened(machine, _root_port(machine, device), "fatal", "SDES")


@fault
def pcie_fatal_under_load(machine, device):
    """only under load: the root port above an accelerator or HCA has a fatal error, but the load ends well"""
    _happens_under_load(machine, _root_port(machine, device), "fatal", "SDES")


@fault
def pcie_noisy(machine, device):
    """only under load: the link of an accelerator or HCA corrects errors by the ten thousand"""
    _root_port(machine, device)
    _happens_under_load(machine, machine.pick_device(device), "corrected", "BadTLP", 24000)


@fault
def harmless_kernel_errors(machine):
    """harmless: a few corrected errors, what probing causes, and what healthy servers log at boot"""
    _root_port(machine, None)
    function = machine.pick_device()
    _happened(machine, function, "corrected", "RxErr", 7)
    _happened(machine, function, "corrected", "NonFatalErr", 5000)
    _happened(machine, function, "non-fatal", "UnsupReq")
    _happens_under_load(machine, function, "corrected", "BadDLLP", 2)
    machine.quirks["logs_at_boot"] = [
        "mce: [Hardware Error]: Machine check events logged",
        "mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 6: ee2000000040110a",
        f"pcieport {function.path[1]}: AER: enabled with IRQ 24",
        f"pcieport {function.path[1]}: DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+",
        "EDAC MC0: Giving out device to module i10nm_edac controller Intel_10nm Socket#0 IMC#0: DEV 0000:7e:0c.0",
        *(
            f"mlx5_core {hca.address}: mlx5_pcie_event:299:(pid 9): Detected insufficient power on the PCIe slot (27W)."
            for hca in machine.hcas
        ),
    ]
    machine.kernel_log.append("nvme nvme0: I/O tag 22 (2016) QID 4 timeout, completion polled")


@fault
def machine_check(machine):
    """a memory module had an uncorrected error"""
    # drivers/edac/edac_mc.c
    place = "CPU_SrcID#0_MC#1_Chan#0_DIMM#0 (channel:0 slot:0 page:0x1b8a3c offset:0x0 grain:32)"
    machine.kernel_log.append(f"EDAC MC1: 1 UE memory read error on {place}")


@fault
def nvme_lost(machine):
    """an NVMe disk stopped answering, and the kernel gave it up"""
    parts.add_device(machine, None if machine.guest else parts.add_root_port(machine, 0, 4), 0x144D, 0xA80A, 0x010802)
    # drivers/nvme/host/pci.c
    machine.kernel_log += [
        "nvme nvme4: I/O tag 22 (2016) opcode 0x2 (Read) QID 3 timeout, reset controller",
        "nvme nvme4: Disabling device after reset failure: -19",
    ]


@fault
def hca_firmware_stopped(machine, device):
    """an HCA's firmware missed its heartbeat, though its port still shows as up"""
    # drivers/net/ethernet/mellanox/mlx5/core/health.c
    start = f"mlx5_core {machine.pick_hca(device).address}:"
    machine.kernel_log += [
        f"{start} poll_health:825:(pid 0): device's health compromised - reached miss count",
        f"{start} print_health_info:431:(pid 0): Health issue observed, firmware internal error, severity(3) ERROR:",
        f"{start} print_health_info:445:(pid 0): synd 0x1: firmware internal error",
    ]


@fault
def link_flapped(machine, device):
    """a rail went down six times today, and is up now; drivers/infiniband/core/cache.c logs that from 6.14 on"""
    hca = machine.pick_hca(device)
    port, netdev = f"{hca.name}: Port: {hca.port} Link", f"{hca.netdev}: Link"
    lines = [f"{port} {state}" for state in ("DOWN", "INIT", "ACTIVE")]
    lines = lines if hca.link_layer == "InfiniBand" else [f"{netdev} down", f"{netdev} up"]
    machine.quirks["logs_today"] = [f"mlx5_core {hca.address} {line}" for line in lines] * 6
