import copy

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.discovery.management import find_management
from support.fleets import SITE_VARIABLES, among_healthy, facts, finding, fleet, interface, pci_device, port
from support.runs import problems

EIGHT = [f"mlx5_{number}" for number in range(8)]
A800_RAILS = ["mlx5_2", "mlx5_3", "mlx5_5", "mlx5_6"]


def rails(run, node="node1"):
    return [rail.name for rail in run.nodes[node].networks.rails]


def add_port(node, like, name, function, **changes):
    """Another function of the card that `like` is on."""
    twin, device = copy.deepcopy(port(node, like)), copy.deepcopy(pci_device(node, port(node, like)["pci_address"]))
    device["address"] = device["address"][:-1] + str(function)
    twin.update(device=name, pci_address=device["address"], interfaces=[], cable=None, **changes)
    node["rdma"]["ports"].append(twin)
    node["pci"]["devices"].append(device)


def test_checklist_site():
    networks = fleet(facts("a800"), **SITE_VARIABLES["a800"]).nodes["node1"].networks

    assert [rail.name for rail in networks.rails] == A800_RAILS
    assert networks.roles["mlx5_4"].role == "storage"
    assert networks.management.interface == "bond0"
    assert all(role.reason for role in networks.roles.values())
    assert networks.doubts == []


def test_undeclared_storage_is_a_doubt_that_names_its_variable():
    run = fleet(facts("a800"))

    assert rails(run) == A800_RAILS
    assert "readiness_storage_subnets" in finding(run, "node1", "network.discovery").remedy.advice


def test_switch_management_ports_are_no_rails():
    assert rails(fleet(facts("b200"))) == EIGHT


@pytest.mark.parametrize("down", [EIGHT[3:4], EIGHT[:5], EIGHT])
def test_rails_that_are_down_stay_rails_on_a_lone_node(down):
    node = facts()
    for name in down:
        port(node, name).update(state="DOWN", physical_state="Polling", rate_gbits_s=40.0)
    run = fleet(node)

    assert rails(run) == EIGHT
    assert problems(run) == {("node1", "rdma.port_state", "fail", name) for name in down}


def test_uncabled_second_ports_are_no_rails():
    node = facts()
    for number, name in enumerate(EIGHT, 20):
        add_port(node, name, f"mlx5_{number}", 1, state="DOWN")
    run = fleet(node)

    assert (rails(run), problems(run)) == (EIGHT, set())


def test_virtual_functions_on_a_host_are_no_rails():
    node = facts()
    add_port(node, "mlx5_0", "mlx5_20", 2, is_virtual_function=True)

    assert rails(fleet(node)) == EIGHT


def test_peers_show_that_a_down_second_port_is_a_rail():
    whole = facts()
    for name in EIGHT[1:]:
        whole["pci"]["devices"].remove(pci_device(whole, port(whole, name)["pci_address"]))
        whole["rdma"]["ports"].remove(port(whole, name))
    add_port(whole, "mlx5_0", "mlx5_1", 1)
    broken = copy.deepcopy(whole)
    port(broken, "mlx5_1")["state"] = "DOWN"

    assert rails(fleet(broken)) == ["mlx5_0"]
    assert finding(fleet(whole, broken), "node2", "rdma.port_state").component == "mlx5_1"


def test_declared_rails_override_discovery_and_must_exist():
    run = fleet(facts(), readiness_rails="=MLX5_0:1, mlx5_4:1, mlx5_44")

    assert rails(run) == ["mlx5_0", "mlx5_4"]
    assert finding(run, "node1", "rdma.rail_count").component == "mlx5_44"


def test_a_shifted_name_is_still_the_same_rail():
    run = among_healthy(facts("h100", "extra_hca"))
    positions = [[rail.pci_address for rail in node.networks.rails] for node in run.nodes.values()]

    assert positions[0] == positions[1]
    assert "mlx5_1" not in rails(run, "node2")


def test_management_evidence_in_order():
    node = facts("h100", "overlapping_subnets")
    interface(node, "eno2")["addresses"] = ["192.0.2.9/24"]
    network = fleet(node).nodes["node1"].facts.network

    def chosen(subnet=None, connection=None):
        management, doubt = find_management(network, subnet, connection, [])
        return management and management.interface, doubt and doubt.variable

    assert chosen() == ("eno1", None)
    assert chosen(connection="192.0.2.9") == ("eno2", None)
    assert chosen(subnet="192.0.2.0/24") == ("eno2", None)
    assert chosen(subnet="203.0.113.0/24") == (None, None)
    network.routes = []
    assert chosen() == ("eno1", "readiness_management_subnet")


def without_rails(names):
    node = facts()
    for name in names:
        node["pci"]["devices"].remove(pci_device(node, port(node, name)["pci_address"]))
        node["rdma"]["ports"].remove(port(node, name))
    return node


@pytest.mark.parametrize("lost", [EIGHT[:1], EIGHT[::2], EIGHT])
def test_node_that_lost_adapters_stays_in_its_pool_even_of_two(lost):
    run = fleet(without_rails(lost), facts())

    assert len(run.pools) == 1
    assert [node.has_failed for node in run.nodes.values()] == [True, False]


def test_several_nodes_built_with_half_the_rails_are_a_pool():
    run = fleet(facts(), facts(), *[without_rails(EIGHT[::2])] * 2)

    assert sorted(run.pools) == ["h100-80gb-hbm3", "h100-80gb-hbm3-2"]
    assert not any(node.has_failed for node in run.nodes.values())


def test_declared_pool_joins_what_discovery_would_part():
    assert list(fleet(facts(), facts("b200"), readiness_pool="Hall-A").pools) == ["hall-a"]
