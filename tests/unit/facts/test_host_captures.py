"""Every captured sysfs tree and PCI dump gives the values in its index, and no health failure."""

import re
import tarfile
from dataclasses import asdict

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers import mlxlink
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.pci_config import parse_acs
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes import cpu, pci, rdma, software
from support.corpus import CORPUS, captures, needs_corpus
from support.fleets import facts, fleet
from support.runs import problems

pytestmark = pytest.mark.filterwarnings("ignore:Python 3.14 will")


def unpacked(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder)
    return Host(str(folder))


@pytest.mark.parametrize(
    ("path", "expect"),
    [case for name in ("h100", "mlx4", "sriov", "roce") for case in captures("host", f"sysfs/{name}")],
)
def test_rdma_tree(path, expect, tmp_path):
    host = unpacked(path, tmp_path)
    found = rdma.probe(host)
    ports = {port.device: port for port in found.ports}
    wanted = {name: values for name, values in expect["devices"].items() if values}

    assert len(ports) == expect.get("device_count", len(wanted))
    assert sum(port.is_virtual_function for port in found.ports) == expect.get("vf_count", 0)
    for name, values in wanted.items():
        port = ports[name]
        assert (port.state, port.link_layer) == (values["state"][3:], values["link_layer"])
        assert port.physical_state == (values["phys_state"][3:] if "phys_state" in values else None)
        assert port.rate_gbits_s == float(values["rate"].split()[0])
        assert (port.pci_address, port.interfaces) == (values.get("pci"), values.get("netdevs", []))
        assert port.numa_node == (int(values["numa_node"]) if "numa_node" in values else None)
        assert "link_downed" not in values or port.counters["link_downed"] == values["link_downed"]

    node = facts()
    node["rdma"] = asdict(found)
    node["pci"]["devices"] = [device for device in node["pci"]["devices"] if device["vendor_id"] != "15b3"]
    run = fleet(node)
    failed = {part for _, check, status, part in problems(run) if status == "fail" and check.startswith("rdma.")}
    assert failed == set()
    assert len(run.nodes["node1"].networks.rails) == {"h100": 8, "mlx4": 1, "srio": 2, "roce": 1}[path.name[:4]]


@pytest.mark.parametrize(("path", "expect"), captures("host", "sysfs/cpufreq") + captures("host", "sysfs/mlx4"))
def test_cpufreq_tree(path, expect, tmp_path):
    expect = expect.get("cpufreq", expect)
    found = cpu.probe(unpacked(path, tmp_path))

    assert sum(len(group.names) for group in found.policies) == expect["cpus_with_cpufreq"]
    assert {
        (it.driver, it.governor, it.energy_preference, " ".join(it.available_governors)) for it in found.policies
    } == {
        (
            expect["scaling_driver"],
            expect["scaling_governor"],
            expect.get("energy_performance_preference"),
            expect["scaling_available_governors"],
        )
    }
    assert "cpu.frequency_limit" not in {check for _, check, _, _ in problems(fleet({**facts(), "cpu": asdict(found)}))}


@pytest.mark.parametrize(("path", "expect"), captures("host", "sysfs/two-plx"))
def test_pci_tree(path, expect, tmp_path):
    devices = pci.probe(unpacked(path, tmp_path)).by_address()

    for address, values in expect["endpoints"].items():
        device = devices[address]
        assert (f"0x{device.vendor_id}", str(device.numa_node)) == (values["vendor"], values["numa_node"])
        assert "/".join([device.host_bridge, *device.bridges, address]) == values["path"]
        assert f"{device.link_speed_gt_s:g} GT/s x{device.link_width}" == values["link"]
        assert all("64 bytes" in devices[bridge].acs_unreadable for bridge in device.bridges)
    for pair, distance in expect["distance"].items():
        assert pci.distance(*(devices[address] for address in pair.split(" to "))) == distance


def config_spaces(path):
    spaces = {}
    for line in path.read_text().splitlines():
        if re.match(r"\w\w:\w\w\.\d ", line):
            space = spaces.setdefault(line.split()[0], bytearray())
        elif re.match(r"[0-9a-f]{2,3}: \w\w ", line):
            space += bytes.fromhex(line.partition(":")[2])
    return spaces


@pytest.mark.parametrize(("path", "expect"), captures("host", "pci-config/"))
def test_acs(path, expect):
    spaces = config_spaces(path)

    assert spaces
    for address, config in spaces.items():
        wanted = expect[address]["acs"]
        if wanted == "unknown":
            with pytest.raises(ParseError):
                parse_acs(config)
        else:
            acs = parse_acs(config)
            seen = acs and {name: getattr(acs, name) for name in ("offset", "capability", "control")}
            assert seen == (wanted and {name: int(value, 16) for name, value in wanted.items()})


@needs_corpus
@pytest.mark.parametrize(("name", "control"), [("before", 0x1D), ("after", 0)])
def test_acs_of_a_real_kernel(name, control):
    acs = parse_acs(config_spaces(CORPUS / f"lab/acs_config_{name}.txt")["00:10.0"])

    assert (acs.offset, acs.control, acs.redirects) == (0x148, control, bool(control))


@needs_corpus
def test_soft_roce_port(tmp_path):
    for name, value in re.findall(r"^(mlx5_2/[^:]+):(.*)$", (CORPUS / "lab/rxe_sysfs.txt").read_text(), re.MULTILINE):
        file = tmp_path / "sys/class/infiniband" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(value)

    (port,) = rdma.read_ports(Host(str(tmp_path)))

    assert (port.state, port.rate_gbits_s, port.pci_address, port.interfaces) == ("ACTIVE", 2.5, None, ["eth1"])
    assert port.gids == [rdma.RoceGid(1, "192.0.2.1", "eth1")]


@pytest.mark.parametrize(("path", "expect"), captures("host", "mlxlink/"))
def test_mlxlink(path, expect):
    cable = mlxlink.parse(path.read_text())

    assert (cable.state, cable.speed, str(cable.status_opcode)) == (
        expect["State"],
        expect["Speed"],
        expect["Status Opcode"],
    )


@pytest.mark.parametrize(("path", "expect"), captures("host", "ofed_info/"))
def test_ofed_info(path, expect):
    assert software.parse_ofed_info(path.read_text()) == f"MLNX_OFED_LINUX-{expect['version']}"
