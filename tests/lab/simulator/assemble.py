"""The parts from which profiles put a server together."""

from . import addresses
from .machine import (
    ACS_REDIRECT,
    BRIDGE,
    DOWNSTREAM_PORT,
    ROOT_PORT,
    UPSTREAM_PORT,
    Hca,
    Interface,
    Module,
    PciDevice,
    Process,
    Unit,
)

INTEL, BROADCOM, MELLANOX = 0x8086, 0x1000, 0x15B3
# PCI device, HCA type, board, firmware
CONNECTX5 = (0x1017, "MT4119", "MT_0000000080", "16.35.3006")
CONNECTX6 = (0x101B, "MT4123", "MT_0000000223", "20.39.1002")
CONNECTX6_VF = (0x101C, "MT4124", "MT_0000000223", "20.39.1002")
CONNECTX7 = (0x1021, "MT4129", "MT_0000000838", "28.41.1000")
CONNECTX8 = (0x1023, "MT4131", "NVD0000000072", "40.48.1000")
THOR2 = (0x1760, "Broadcom NetXtreme-C/E RoCE Driver HCA", None, "231.2.63.0")
POLLARA = (0x1002, "AMD Pensando RoCE HCA.64", None, "1.117.1-a-42")
EFA_1, EFA_3 = (0xEFA0, None, None, ""), (0xEFA2, None, None, "")
# Their maker and its network driver, where that is not Mellanox.
_OTHER_MAKERS = {
    THOR2: (0x14E4, "bnxt_en"),
    POLLARA: (0x1DD8, "ionic"),
    **dict.fromkeys((EFA_1, EFA_3), (0x1D0F, "efa")),
}
COLLECTIVE_TESTS = ("all_reduce_perf", "all_gather_perf", "reduce_scatter_perf", "alltoall_perf")
_BASE_TOOLS = ("ip", "systemctl", "modprobe", "modinfo", "dmesg", "df", "ufw", "iptables")
_FSTAB = """# <file system> <mount point> <type> <options> <dump> <pass>
LABEL=root / ext4 defaults 0 1
LABEL=raid /raid/ ext4 defaults,nofail 0 2
/swap.img none swap sw 0 0
/dev/sr0 /media/cdrom0 udf,iso9660 user,noauto 0 0
"""


def _take_bus(machine):
    machine.next_bus += 1
    return f"0000:{machine.next_bus - 1:02x}"


def add_device(machine, parent, vendor, device, pci_class, **fields):
    """Plug a function into the port `parent`. With None, it sits on the root bus, as in a guest."""
    if parent is None:
        slot = sum(len(other.path) == 2 for other in machine.pci) + 1
        path, inherited = ["pci0000:00", f"0000:00:{slot:02x}.0"], {"numa_node": -1}
    else:
        siblings = [other for other in machine.pci if other.path[:-1] == parent.path]
        bus = siblings[0].address[:7] if siblings else _take_bus(machine)
        place = f"{len(siblings):02x}.0" if parent.port_type == UPSTREAM_PORT else f"00.{len(siblings)}"
        path = [*parent.path, f"{bus}:{place}"]
        inherited = {"numa_node": parent.numa_node, "generation": parent.generation, "width": parent.width}
    function = PciDevice(path=path, vendor=vendor, device=device, pci_class=pci_class, **{**inherited, **fields})
    machine.pci.append(function)
    return function


def add_root_port(machine, numa_node, generation, width=16, acs=0):
    """A root port on a host bridge of its own."""
    bus = _take_bus(machine)
    port = PciDevice(path=[f"pci{bus}", f"{bus}:01.0"], vendor=INTEL, device=0x352A, pci_class=BRIDGE)
    vars(port).update(port_type=ROOT_PORT, driver="pcieport", numa_node=numa_node)
    vars(port).update(generation=generation, width=width, acs=acs)
    machine.pci.append(port)
    return port


def add_switch(machine, port):
    """Returns the switch's upstream port, to which `add_slot` adds downstream ports."""
    return add_device(machine, port, BROADCOM, 0xC030, BRIDGE, port_type=UPSTREAM_PORT, driver="pcieport")


def add_slot(machine, switch):
    return add_device(machine, switch, BROADCOM, 0xC030, BRIDGE, port_type=DOWNSTREAM_PORT, driver="pcieport", acs=0)


def add_hca(machine, port, name, card, gbits_s, link_layer="InfiniBand", subnet=None, netdev=True, **fields):
    """An HCA and its netdev, which has an address if `subnet` (a number of the address plan) is given."""
    device_id, hca_type, board_id, firmware = card
    is_infiniband = link_layer == "InfiniBand"
    maker, driver = _OTHER_MAKERS.get(card, (MELLANOX, "mlx5_core"))
    function = add_device(machine, port, maker, device_id, 0x020700 if is_infiniband else 0x020000, driver=driver)
    bus, slot = int(function.address[5:7], 16), int(function.address[8:10], 16)
    netdev_name = (f"ibp{bus}s{slot}" if is_infiniband else f"enp{bus}s{slot}np0") if netdev else None
    if netdev:
        interface = Interface(name=netdev_name, device=function.address, is_infiniband=is_infiniband)
        interface.addresses = [] if subnet is None else [addresses.host(subnet, machine.number)]
        interface.up = subnet is not None
        interface.mtu, interface.mbits_s = 2044 if is_infiniband else 4200, gbits_s * 1000
        machine.interfaces.append(interface)
    hca = Hca(name=name, address=function.address, gbits_s=gbits_s, link_layer=link_layer, netdev=netdev_name)
    vars(hca).update(hca_type=hca_type, board_id=board_id, firmware=firmware, network="side")
    vars(hca).update(fields)
    machine.hcas.append(hca)
    return hca


def add_rail(machine, port, name, card, gbits_s, link_layer="InfiniBand"):
    """InfiniBand rails have no IPoIB address. Each RoCE rail has a subnet, and reaches only the same rail of a peer."""
    subnet = None if link_layer == "InfiniBand" else addresses.FIRST_RAIL + len(machine.rails)
    network = "compute" if subnet is None else f"rail{subnet}"
    fields = {"network": network, "is_rail": True, "leaf": len(machine.rails)}
    return add_hca(machine, port, name, card, gbits_s, link_layer, subnet, **fields)


def add_bonded_rail(machine, port, number, card, member_gbits_s):
    """Both ports of a card in one 802.3ad bond. They have one RDMA device, on the first (NVIDIA/nccl-tests 265)."""
    hca = add_rail(machine, port, f"mlx5_bond_{number}", card, member_gbits_s, "Ethernet")
    first = machine.interface(hca.netdev)
    function = add_device(machine, port, MELLANOX, card[0], 0x020000, driver="mlx5_core")
    second = Interface(name=f"{first.name[:-3]}f1np1", device=function.address, mtu=first.mtu, mbits_s=first.mbits_s)
    bond = Interface(name=f"bond{number}", members=[first.name, second.name], mtu=first.mtu, addresses=first.addresses)
    machine.interfaces += [second, bond]
    hca.netdev, hca.lanes, first.addresses = bond.name, 2, []
    return hca


def add_planes(machine, port, number):
    """A ConnectX-8 with four RoCE planes, as scitix/sichek describes it in components/infiniband/config.

    Each plane is a PCI function with an interface. The first has the one RDMA device, which lists the ports of the
    card's inner switch: for each function two representors and then its uplink (ib_rep.c of the mlx5 driver).
    """
    planes = [add_rail(machine, port, f"roce_r{number}", CONNECTX8, 200, "Ethernet") for _ in range(4)]
    for plane, hca in enumerate(planes):
        interface = machine.interface(hca.netdev)
        hca.netdev = interface.name = f"eth_r{number}_p{plane}"
        interface.port_name = f"p{plane}"
        hca.address, hca.port, hca.lanes = planes[0].address, 3 * plane + 3, 2
        hca.representors = dict.fromkeys((hca.port - 2, hca.port - 1))


def add_management(machine, name="eno1"):
    """A plain Ethernet port. On bare metal ACS is on above it, where it hurts nobody."""
    if machine.guest:
        function = add_device(machine, None, 0x1AF4, 0x1041, 0x020000, driver="virtio-pci")
    else:
        port = add_root_port(machine, 0, 3, width=8, acs=ACS_REDIRECT)
        function = add_device(machine, port, INTEL, 0x158B, 0x020000, driver="i40e")
    _manage_through(machine, Interface(name=name, device=function.address))


def add_management_bond(machine):
    """bond0 over both ports of a ConnectX-5, of which only the first has an RDMA device."""
    port = add_root_port(machine, 0, 3, width=8, acs=ACS_REDIRECT)
    hca = add_hca(machine, port, "mlx5_bond_0", CONNECTX5, 25, "Ethernet", netdev=False, network="management", lanes=1)
    second = add_device(machine, port, MELLANOX, CONNECTX5[0], 0x020000, driver="mlx5_core")
    members = {"ens1f0np0": hca.address, "ens1f1np1": second.address}
    machine.interfaces += [Interface(name=name, device=address) for name, address in members.items()]
    _manage_through(machine, Interface(name="bond0", members=list(members), mbits_s=50000))
    hca.netdev = "bond0"


def _manage_through(machine, interface):
    interface.addresses = [addresses.host(addresses.MANAGEMENT, machine.number)]
    machine.interfaces.append(interface)
    machine.management = interface.name


def add_tool(machine, name, module, folder="/usr/bin"):
    machine.tools[f"{folder}/{name}"] = module


def add_answer(machine, command, output):
    """A tool that prints `output` for exactly this command line."""
    add_tool(machine, command.split()[0], "tools.canned")
    machine.answers[command] = output


def add_daemon(machine, unit, process, **fields):
    pid = 1000 + max(process.pid for process in machine.processes)
    machine.processes.append(Process(pid=pid, name=process, **fields))
    machine.units[f"{unit}.service"] = Unit(pid=pid)


def remove_daemon(machine, unit):
    stopped = machine.units.pop(f"{unit}.service", None)
    machine.processes = [process for process in machine.processes if not stopped or process.pid != stopped.pid]


def add_linux(machine):
    """The operating system, as delivered or as the site tuned it. Every machine gets this before its profile."""
    machine.disks = {"/": 31, "/raid": 4}
    machine.files["/etc/fstab"] = _FSTAB
    machine.memory_errors = {"ce_count": 0, "ue_count": 0}
    machine.interfaces.append(Interface(name="lo", addresses=["127.0.0.1/8"], mtu=65536))
    machine.processes.append(Process(pid=1, name="systemd", parent=0))
    add_daemon(machine, "ssh", "sshd")
    machine.units["ufw.service"] = Unit()
    for name in _BASE_TOOLS:
        add_tool(machine, name, f"tools.{name}")
    add_tool(machine, "rmmod", "tools.modprobe")
    for name in ("iptables-save", "iptables-restore"):
        add_tool(machine, name, "tools.iptables")
    machine.files["/etc/security/limits.conf"] = "# <domain> <type> <item> <value>\n\n# End of file\n"
    if machine.tuned:
        machine.governor, machine.firewall_on = "performance", False
        machine.files["/etc/security/limits.d/50-site.conf"] = "".join(
            f"{domain} {kind} memlock unlimited\n" for domain in ("*", "root") for kind in ("soft", "hard")
        )


def add_rdma_stack(machine, ofed=None):
    """The RDMA drivers: NVIDIA's, of release `ofed`, or else the distribution's own."""
    machine.modules["ib_core"] = Module()
    machine.modules["mlx5_core"] = Module(version=ofed and ofed.rpartition(".")[0])
    for name in ("ib_uverbs", "ib_umad", "mlx5_ib"):
        machine.modules[name] = Module(needs=["ib_core"])
    for library in ("libibverbs", "libmlx5"):
        machine.files[f"/usr/lib/x86_64-linux-gnu/{library}.so.1"] = ""
    if ofed:
        add_answer(machine, "ofed_info -s", f"MLNX_OFED_LINUX-{ofed}:")
        for name in ("ibnetdiscover", "ibqueryerrors", "sminfo", "saquery"):
            add_tool(machine, name, "fabric.diags")


def add_benchmarks(machine):
    """The tools that start benchmarks and load the network. A vendor adds its own collective tests."""
    for name in ("ib_write_bw", "ib_write_lat"):
        add_tool(machine, name, "tools.ib_write_bw")
    for name in ("fio", "stat"):
        add_tool(machine, name, "tools.storage")
    for name in ("numactl", "taskset"):
        add_tool(machine, name, "tools.pinning")
    for name in ("sh", "sleep", "mkdir", "rm"):
        add_tool(machine, name, "tools.basics")
    for name in ("mpirun", "ssh", "ssh-keygen"):
        add_tool(machine, name, f"tools.{name.replace('-', '_')}")
    add_tool(machine, "sshd", "tools.sshd", "/usr/sbin")


def add_drives(machine, critical_warnings):
    """An NVMe drive for each, and nvme-cli, with the keys of json_smart_log in its nvme-print-json.c."""
    for number, warning in enumerate(critical_warnings):
        about = {
            "transport": "pcie",
            "state": "live",
            "model": "Example NVMe 3.84TB",
            "firmware_rev": "1.10    ",
            "address": f"0000:{0xE0 + number:02x}:00.0",
            "serial": f"S{machine.number}-{number}",
        }
        machine.files.update({f"/sys/class/nvme/nvme{number}/{name}": f"{value}\n" for name, value in about.items()})
        log = f'"critical_warning":{warning},"temperature":308,"avail_spare":100,"spare_thresh":10,"percent_used":1'
        add_answer(machine, f"nvme smart-log /dev/nvme{number} --output-format=json", f'{{{log},"media_errors":"0"}}')


def add_docker(machine):
    add_tool(machine, "docker", "tools.docker")
    add_daemon(machine, "docker", "dockerd")
    machine.interfaces.append(Interface(name="docker0", addresses=[addresses.DOCKER_BRIDGE], up=False))


def add_slurmd(machine):
    add_daemon(machine, "slurmd", "slurmd", memlock_bytes=None)
    for name in ("scontrol", "squeue"):
        add_tool(machine, name, "tools.slurm")


def add_bmc(machine, fan="ok  | 29.2 | 8300 RPM", supply="Presence detected", event=None):
    """In the layout of the real ipmitool's output in tests/unit/facts/ipmitool."""
    machine.files["/dev/ipmi0"] = ""
    log = ["   1 | 01/02/25 | 08:10:44 UTC | Power Supply #0x11 | Power Supply AC lost | Asserted"]
    answers = {
        "sdr type 0x04": ["FAN1             | 01h | ok  | 29.1 | 8400 RPM", f"FAN2             | 02h | {fan}"],
        "sdr type 0x08": [
            "PS1 Status       | 10h | ok  | 10.1 | Presence detected",
            f"PS2 Status       | 11h | ok  | 10.2 | {supply}",
        ],
        "sel time get": ["01/15/25 09:00:00 UTC"],
        "sel list last 200": log + [f"   2 | 01/15/25 | 07:31:02 UTC | {event}"] * bool(event),
    }
    for query, lines in answers.items():
        add_answer(machine, f"ipmitool -I open {query}", "\n".join(lines))
