"""Writes /sys for a machine."""

import struct

from . import addresses
from .assemble import MELLANOX
from .fabric.wiring import adapter_guids
from .machine import BRIDGE, GT_S
from .physics import ACS_OFFSET, HARDWARE_COUNTERS, counter_path, port_path

_COUNTERS = (
    *("symbol_error", "link_downed", "link_error_recovery", "port_rcv_errors", "port_xmit_discards"),
    *("local_link_integrity_errors", "excessive_buffer_overrun_errors", "port_rcv_remote_physical_errors"),
)
_STATES = {"ACTIVE": ("4: ACTIVE", "5: LinkUp"), "INIT": ("2: INIT", "5: LinkUp"), "DOWN": ("1: DOWN", "3: Disabled")}
_LANE_NAMES = {10: "QDR", 25: "EDR", 50: "HDR", 100: "NDR", 200: "XDR"}
# By PCI device id, as `lspci -vv` shows them on real cards.
_PRODUCT_NAMES = {
    0x1017: "CX556A - ConnectX-5 QSFP28",
    0x101B: "ConnectX-6 VPI adapter card, HDR IB (200Gb/s) and 200GbE, single-port QSFP56",
    0x1021: "NVIDIA ConnectX-7 HHHL Adapter card, 400GbE / NDR IB (default mode), Single-port OSFP, PCIe 5.0 x16",
    0x1023: "Nvidia ConnectX8 XDR IB/800GBE for Nvidia B300 NVL8 Umbriel System",
}
_CPU = "/sys/devices/system/cpu"
_CPU_MAX_KHZ = 3800000


def write(tree, machine):
    for folder in ("/sys/bus/pci/devices", "/sys/class/infiniband", "/sys/kernel/iommu_groups", "/sys/module"):
        tree.folder(folder)
    groups = {}
    for device in machine.pci:
        _write_pci_device(tree, device)
        if machine.iommu:
            _write_iommu_group(tree, machine, device, groups)
    adapters, guids = {}, adapter_guids(machine)
    for position, hca in enumerate(machine.hcas):
        if hca.name not in adapters:
            adapters[hca.name] = _groups_of_four(f"{guids[hca.name]:016x}")
            _write_adapter(tree, machine, hca, hca.name, adapters[hca.name])
        _write_port(tree, machine, hca, position, adapters[hca.name])
    for position, interface in enumerate(machine.interfaces):
        _write_interface(tree, machine, interface, position)
    _write_cpus(tree, machine)
    _write_memory(tree, machine)
    tree.attributes(
        "/sys/class/dmi/id",
        sys_vendor=machine.maker,
        product_name=machine.product,
        product_serial=f"SIM{machine.number:07}",
        product_uuid=addresses.system_uuid(machine.number),
        bios_version=machine.bios,
    )
    tree.constant("/sys/firmware/dmi/tables/DMI", _memory_devices(machine))


def _memory_devices(machine):
    """SMBIOS 2.8 structures of type 17, and the table's end. Every second slot holds 128 GiB."""
    table = b""
    slots = [f"CPU{cpu}_DIMM_{channel}{slot}" for cpu in (0, 1) for channel in "ABCDEFGH" for slot in (1, 2)]
    for handle, slot in enumerate(slots, 0x1100):
        size, extended = (0x7FFF, 131072) if slot.endswith("1") and slot not in machine.empty_slots else (0, 0)
        table += struct.pack("<BBHHHHHHBBBB", 17, 0x28, handle, 0x1000, 0xFFFE, 80, 64, size, 9, 0, 1, 2)
        table += struct.pack("<BHHBBBBBIHHHH", 0x22, 0x80, 4800, 0, 0, 0, 0, 0, extended, 4800, 1100, 1100, 1100)
        table += f"{slot}\0NODE {slot[3]}\0\0".encode()
    return table + struct.pack("<BBH", 127, 4, 0xFEFF) + b"\0\0"


def _config_space(device):
    config = bytearray(4096)
    struct.pack_into("<HHHHI", config, 0, device.vendor, device.device, 0x0547, 0x0010, device.pci_class << 8 | 1)
    config[0x0E], config[0x34] = device.pci_class == BRIDGE, 0x40
    struct.pack_into("<BBH", config, 0x40, 0x10, 0, device.port_type << 4 | 2)
    # Error reporting comes first, as on real bridges, so that ACS is found only by walking the list.
    struct.pack_into("<I", config, 0x100, (0 if device.acs is None else ACS_OFFSET) << 20 | 0x10001)
    if device.acs is not None:
        struct.pack_into("<IHH", config, ACS_OFFSET, 0x1000D, 0x5F, device.acs)
    return bytes(config)


def _vital_product_data(device):
    text = device.vpd or "MLX:MN=MLNX"
    name = (device.product_name or _PRODUCT_NAMES.get(device.device, "ConnectX")).encode()
    field = b"VA" + bytes([len(text)]) + text.encode()
    field += b"V3" + bytes([len(device.vpd_id)]) + device.vpd_id.encode() if device.vpd_id else b""
    return b"\x82" + struct.pack("<H", len(name)) + name + b"\x90" + struct.pack("<H", len(field)) + field + b"\x78"


def _write_pci_device(tree, device):
    folder = device.sysfs
    ids = {"vendor": f"{device.vendor:#06x}", "device": f"{device.device:#06x}", "class": f"{device.pci_class:#08x}"}
    tree.attributes(folder, numa_node=device.numa_node, **ids)
    # Only the real lspci reads these two.
    tree.attributes(folder, irq=0, resource="\n".join([" ".join([f"{0:#018x}"] * 3)] * 13))
    if device.generation:
        current = device.idle_generation or device.current_generation or device.generation
        tree.attributes(
            folder,
            max_link_speed=f"{GT_S[device.generation]} GT/s PCIe",
            max_link_width=device.width,
            current_link_speed=f"{GT_S[current]} GT/s PCIe",
            current_link_width=device.current_width or device.width,
        )
    (tree.constant if device.acs is None else tree.file)(f"{folder}/config", _config_space(device))
    tree.link(f"/sys/bus/pci/devices/{device.address}", folder)
    if device.driver:
        tree.link(f"/sys/bus/pci/drivers/{device.driver}/{device.address}", folder)
        tree.link(f"{folder}/driver", f"/sys/bus/pci/drivers/{device.driver}")
    if device.vpd or device.vpd_id or (device.vendor == MELLANOX and device.device in _PRODUCT_NAMES):
        tree.constant(f"{folder}/vpd", _vital_product_data(device))
    if device.vendor == MELLANOX and device.address.endswith(":00.0"):
        # As address_read_file in Linux's drivers/pci/slot.c prints it. The bus stands in for the firmware's number.
        tree.attributes(f"/sys/bus/pci/slots/{int(device.address[5:7], 16)}", address=device.address[:-2])
    if device.physfn:
        tree.link(f"{folder}/physfn", f"{folder.rpartition('/')[0]}/{device.physfn}")


def _write_iommu_group(tree, machine, device, groups):
    """Without ACS, everything below one root port shares a group."""
    is_new = device.path[1] not in groups
    group = f"/sys/kernel/iommu_groups/{groups.setdefault(device.path[1], len(groups))}"
    if is_new:
        tree.attributes(group, type=machine.iommu)
    tree.link(f"{device.sysfs}/iommu_group", group)


def _groups_of_four(digits):
    return ":".join(digits[start : start + 4] for start in range(0, len(digits), 4))


def _write_adapter(tree, machine, hca, name, guid):
    function = machine.device(hca.address).sysfs
    folder = f"{function}/infiniband/{name}"
    tree.attributes(folder, fw_ver=hca.firmware, board_id=hca.board_id, hca_type=hca.hca_type, node_type="1: CA")
    tree.attributes(folder, node_guid=guid, sys_image_guid=guid)
    tree.link(f"{folder}/device", function)
    tree.link(f"/sys/class/infiniband/{name}", folder)
    return folder


def _write_port(tree, machine, hca, position, guid):
    port = port_path(machine, hca)
    state, physical = _STATES[hca.state]
    # A port that is down reports a rate that means nothing.
    gbits_s, lanes = (40, 4) if hca.state == "DOWN" else (hca.gbits_s, hca.lanes)
    has_lid = hca.link_layer == "InfiniBand" and hca.state == "ACTIVE"
    no_lid = 0xFFFF if hca.link_layer == "InfiniBand" else 0
    link = {
        "state": state,
        "phys_state": physical,
        "rate": f"{gbits_s} Gb/sec ({lanes}X {_LANE_NAMES[gbits_s // lanes]})",
        "link_layer": hca.link_layer,
        "lid": hex(machine.number * 16 + position if has_lid else no_lid),
        "sm_lid": hex(has_lid),
    }
    tree.attributes(port, **link)
    function = machine.device(hca.address)
    kept = [*_COUNTERS * (function.vendor == MELLANOX), *HARDWARE_COUNTERS.get(function.driver, ())]
    for name in dict.fromkeys([*kept, *hca.counters, *hca.growth]):
        tree.constant(counter_path(machine, hca, name), f"{hca.counters.get(name, 0)}\n")
    tree.attributes(f"{port}/hw_counters", lifespan=12)
    if hca.link_layer == "InfiniBand":
        keys = {0: ("0xffff", "0x0000"), 1: ("0x7fff", "0x8012"), None: ("0x7fff", "0x0000")}[hca.pkey_index]
        tree.attributes(f"{port}/pkeys", **{str(index): key for index, key in enumerate(keys)})
    link_local = f"fe80:0000:0000:0000:{guid}"
    _write_gids(tree, machine, hca, port, link_local)
    if hca.smi:
        # mlx5_ib_add_sub_dev in the kernel: a port for each plane, each of which answers with the adapter's own state.
        folder = _write_adapter(tree, machine, hca, hca.smi, guid)
        for plane in range(1, 5):
            tree.attributes(f"{folder}/ports/{plane}", **link)
    for number, netdev in hca.representors.items():
        inner = f"{port.rpartition('/')[0]}/{number}"
        state, physical = _STATES["ACTIVE" if netdev else "DOWN"]
        tree.attributes(inner, **{**link, "state": state, "phys_state": physical})
        _write_gid_table(tree, inner, {0: (link_local, "IB/RoCE v1", netdev)} if netdev else {})


def _write_gids(tree, machine, hca, port, link_local):
    if hca.link_layer != "Ethernet":
        return _write_gid_table(tree, port, {0: (link_local, None, None)})
    gids = {0: (link_local, "IB/RoCE v1", hca.netdev), 1: (link_local, "RoCE v2", hca.netdev)}
    for index, name in ((hca.gid_index, hca.netdev), (hca.routed_gid_index, hca.vlan)):
        interface = machine.interface(name)
        if index and interface and interface.addresses:
            mapped = _groups_of_four(f"{0xFFFF << 32 | addresses.to_number(interface.addresses[0].split('/')[0]):032x}")
            gids.update({index - 1: (mapped, "IB/RoCE v1", name), index: (mapped, "RoCE v2", name)})
    return _write_gid_table(tree, port, gids)


def _write_gid_table(tree, port, gids):
    for index in range(max(gids, default=0) + 2):
        gid, kind, netdev = gids.get(index, (_groups_of_four("0" * 32), None, None))
        tree.constant(f"{port}/gids/{index}", f"{gid}\n")
        if kind:
            tree.constant(f"{port}/gid_attrs/types/{index}", f"{kind}\n")
            tree.constant(f"{port}/gid_attrs/ndevs/{index}", f"{netdev}\n")


def _interface_path(machine, interface):
    parent = machine.device(interface.device).sysfs if interface.device else "/sys/devices/virtual"
    return f"{parent}/net/{interface.name}"


def _write_interface(tree, machine, interface, position):
    folder = _interface_path(machine, interface)
    is_loopback = interface.name == "lo"
    # bond_ethtool_get_link_ksettings in the kernel adds up the members that may send.
    senders = [it.mbits_s for it in map(machine.interface, interface.members) if it.up and not it.standby]
    tree.attributes(
        folder,
        mtu=interface.mtu,
        operstate="unknown" if is_loopback else "up" if interface.up else "down",
        speed=None if is_loopback else sum(senders) or interface.mbits_s if interface.up else -1,
        type=772 if is_loopback else 32 if interface.is_infiniband else 1,
        dev_port=0,
        ifindex=position + 1,
        phys_port_name=interface.port_name,
    )
    tree.link(f"/sys/class/net/{interface.name}", folder)
    if interface.device:
        tree.link(f"{folder}/device", machine.device(interface.device).sysfs)
    if interface.members:
        tree.attributes(f"{folder}/bonding", slaves=" ".join(interface.members), mode=interface.bond_mode)
    if interface.lower:
        tree.link(f"{folder}/lower_{interface.lower}", _interface_path(machine, machine.interface(interface.lower)))
    for member in map(machine.interface, interface.members):
        member_folder = _interface_path(machine, member)
        tree.link(f"{member_folder}/master", folder)
        tree.link(f"{folder}/lower_{member.name}", member_folder)
        tree.attributes(f"{member_folder}/bonding_slave", mii_status="up" if member.up else "down")


def _write_cpus(tree, machine):
    tree.attributes(_CPU, online=machine.cpus_of(-1), present=machine.cpus_of(-1))
    for cpu in range(machine.cpus):
        tree.folder(f"{_CPU}/cpu{cpu}")
        if machine.governor is None:
            continue
        policy = f"{_CPU}/cpufreq/policy{cpu}"
        tree.link(f"{_CPU}/cpu{cpu}/cpufreq", policy)
        tree.attributes(
            policy,
            affected_cpus=cpu,
            related_cpus=cpu,
            scaling_driver="intel_pstate",
            scaling_available_governors="performance powersave",
            scaling_min_freq=800000,
            cpuinfo_min_freq=800000,
            cpuinfo_max_freq=_CPU_MAX_KHZ,
        )
        preference = "performance" if machine.governor == "performance" else "balance_performance"
        tree.file(f"{policy}/scaling_governor", f"{machine.governor}\n")
        tree.file(f"{policy}/energy_performance_preference", f"{preference}\n")
        tree.file(f"{policy}/scaling_max_freq", f"{machine.cpu_limit_khz}\n")


def _write_memory(tree, machine):
    for node, kib in enumerate(machine.cpu_less_nodes_kib, machine.numa_nodes):
        meminfo = f"Node {node} MemTotal:       {kib} kB\nNode {node} MemFree:        {kib} kB"
        tree.attributes(f"/sys/devices/system/node/node{node}", cpulist="", meminfo=meminfo)
    for node in range(machine.numa_nodes):
        tree.attributes(f"/sys/devices/system/node/node{node}", cpulist=machine.cpus_of(node))
        if not machine.guest:
            counts = {name: 0 if node else count for name, count in machine.memory_errors.items()}
            tree.attributes(f"/sys/devices/system/edac/mc/mc{node}", **counts)
