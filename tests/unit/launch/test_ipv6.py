"""A management network without IPv4. `make test-ipv6` runs the real launchers over one."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.iproute import parse_addresses
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes.network import Interface, NetworkFacts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.group import Group
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.discovery.management import find_management
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.networks import Management
from support.fleets import facts, fleet
from support.launch import plant_real_tools, plant_tool
from support.modules import run_module

KEY = "ecdsa-sha2-nistp256 AAAA"
MEMBERS = [{"address": f"2001:db8::{number}", "public_key": KEY} for number in (1, 2)]


def group_on(*interfaces):
    """Of three nodes, whose first ones are managed over IPv6 on these interfaces."""
    nodes = list(fleet(*(facts("h100") for _ in range(3))).nodes.values())
    for number, (node, interface) in enumerate(zip(nodes, interfaces, strict=False), 1):
        node.networks.management = Management(interface, f"2001:db8::{number}", "2001:db8::/64", "")
    return Group(LaunchRequest([node.name for node in nodes], launcher="mpirun"), nodes, "session", 1, 1)


def test_each_nodes_ranks_get_its_own_interface_since_open_mpi_takes_no_ipv6_subnet():
    group = group_on("bond0", "bond0", "eno1")
    assert group.faults == {}
    assert group.arguments(group.head, "prepared")["mpi_network"] == "bond0"
    assert group.arguments(group.head, "collected")["mpi_network"] == "bond0,eno1"


def test_the_node_whose_address_is_of_the_rarer_family_is_named():
    ((name, fault),) = group_on("bond0", "bond0").faults.items()
    assert (name, "is not IPv6, as its partners' are" in fault.reason) == ("node3", True)


def test_the_inventorys_spelling_of_an_address_does_not_matter():
    network = NetworkFacts([Interface(f"eno{number}", addresses=[f"2001:db8:{number}::a/64"]) for number in (1, 2)])
    management, doubt = find_management(network, None, "2001:DB8:0002:0:0:0:0:A", [])
    assert (management.interface, doubt) == ("eno2", None)


@pytest.fixture
def lead(tmp_path):
    """Prepares a head and measures, with an mpirun that only shows its files and arguments."""
    plant_real_tools(tmp_path, "sh", "sleep", "rm", "cat")
    for tool in ("all_reduce_perf", "ssh"):
        plant_tool(tmp_path, tool, "exit 1")
    plant_tool(tmp_path, "ssh-keygen", f'for file; do :; done; echo {KEY} >"$file.pub"')

    def call(banner="mpirun (Open MPI) 4.1.4", has_ipv6="yes", **more):
        shows = 'cat "$4" "${4%/*}/ssh_config"; exit 1'
        plant_tool(tmp_path, "mpirun", f'[ "$1" = --version ] && echo "{banner}" && exit; {shows}')
        plant_tool(tmp_path, "ompi_info", f"echo options:ipv6:{has_ipv6}")
        arguments = {"root": str(tmp_path), "vendor": "nvidia", "device_count": 8, "address": "2001:db8::1", **more}
        prepared = run_module("collective_benchmark", state="prepared", **arguments)
        is_open = prepared.get("public_key") and not prepared["problem"]
        return run_module("collective_benchmark", members=MEMBERS, **arguments) if is_open else prepared

    return call


def test_mpirun_gets_names_and_only_ssh_gets_the_addresses(lead):
    shown = lead()["output"]
    assert shown.startswith("localhost slots=8\nmember1 slots=8\n")
    assert shown.endswith("Host member1\nHostName 2001:db8::2")


def test_open_mpi_5_never_gets_the_list_of_interfaces_that_crashes_it(lead):
    command = lead("mpirun (Open MPI) 5.0.8", mpi_network="bond0,eno1")["command"]
    assert "prte_if_include" not in command and "--prtemca oob_tcp_disable_ipv4_family 1" in command


@pytest.mark.parametrize(
    ("mpi", "reason"),
    [
        ({"has_ipv6": "no"}, "mpirun was built without --enable-ipv6"),
        ({"banner": "HYDRA build details: Version: 4.3.2"}, "MPICH's launcher has no IPv6"),
    ],
)
def test_an_mpi_without_ipv6_is_refused_before_any_load(lead, mpi, reason):
    result = lead(**mpi)
    assert (result["problem"], reason in result["reason"]) == ("missing", True)


def test_an_address_cannot_carry_text_into_a_configuration_file(lead):
    assert "is not valid" in lead(address="fe80::1%eno1\nPermitRootLogin yes")["msg"]


def test_a_lasting_address_comes_before_the_privacy_addresses_that_the_kernel_lists_first():
    flags = {"a1": "temporary dynamic", "a2": "temporary deprecated dynamic", "b": "dynamic mngtmpaddr"}
    lines = [
        f"2: eno1    inet6 2001:db8::{end}/64 scope global {flag} \\       valid_lft 1sec"
        for end, flag in flags.items()
    ]
    assert parse_addresses("\n".join(lines))["eno1"][0] == "2001:db8::b/64"
