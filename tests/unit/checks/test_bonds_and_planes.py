"""Adapters whose ports are not one rail each: bonds, RoCE planes, and the management devices of XDR."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes import rdma
from lab.simulator import assemble, build
from support.fleets import among_healthy, facts, finding, fleet, interface
from support.runs import inspected, problems

PLANES = [f"roce_r{card}:{port}" for card in range(8) for port in (3, 6, 9, 12)]


def rails(run):
    return run.nodes["node1"].networks.rails


def ports_of(node, device):
    return {port["port"]: port for port in node["rdma"]["ports"] if port["device"] == device}


def lose_link(node, device, number, keeps_interface=True):
    """As under systemd-networkd, which takes the address away with the carrier."""
    port = ports_of(node, device)[number]
    interface(node, port["interfaces"][0]).update(addresses=[], state="down", mbits_s=None)
    port.update(state="DOWN", physical_state="Disabled", gids=[])
    if not keeps_interface:
        port.update(interfaces=[], is_plane=False)


def down(run):
    return sorted(part for _node, check, _status, part in problems(run) if check == "rdma.port_state")


def test_a_bond_is_one_rail_with_the_rate_of_both_members():
    run = fleet(facts("roce-bond"))
    assert [(rail.name, rail.rate_gbits_s) for rail in rails(run)] == [(f"mlx5_bond_{n}", 400) for n in range(8)]
    assert not problems(run)


def test_an_active_backup_bond_has_the_rate_of_one_member():
    run = fleet(facts("roce-bond", "active_backup"))
    assert ({rail.rate_gbits_s for rail in rails(run)}, problems(run)) == ({200}, set())


@pytest.mark.parametrize(
    ("fault", "observed"),
    [
        ("bond_degraded", "f1np1 down"),
        ("bond_unaggregated", "only 200 Gb/s of its members is in use"),
        ("bond_member_slow", "f1np1 at 100 Gb/s"),
    ],
)
def test_a_bond_short_of_its_members_fails_with_no_peer_to_compare(fault, observed):
    found = finding(fleet(facts("roce-bond", f"{fault}:mlx5_bond_2")), "node1", "network.bond")
    assert (found.status, found.component, found.observed.endswith(observed)) == ("fail", "bond2", True)


def test_bonds_whose_members_are_all_under_their_rating_warn():
    node = facts("roce-bond")
    for each in node["network"]["interfaces"]:
        each["mbits_s"] = each["mbits_s"] and each["mbits_s"] // 2
    assert {key[1:3] for key in problems(fleet(node))} == {("rdma.rated_speed", "warn")}


def test_a_bond_stays_one_on_a_card_that_lists_its_inner_ports(tmp_path):
    def switchdev(machine):
        machine.hcas = machine.hcas[:1]
        machine.hcas[0].representors = dict.fromkeys((2, 3, 4))

    node = inspected(build(tmp_path / "cluster", 1, "roce-bond", True, ["1:bad_cable"], switchdev)).nodes["node001"]
    assert [(rail.name, rail.rate_gbits_s, rail.links) for rail in node.networks.rails] == [("mlx5_bond_0", 400, 2)]
    assert ("rdma.cable", "fail") in {(it.check, it.status) for it in node.findings}


def test_a_bond_over_two_cards_adds_nothing_to_either(tmp_path):
    def bond_two_rails(machine):
        members = [hca.netdev for hca in machine.rails[:2]]
        machine.interfaces.append(assemble.Interface(name="bond9", members=members))

    cluster = build(tmp_path / "cluster", 1, "l40s", customize=bond_two_rails)
    assert {port.bond for port in rdma.read_ports(Host(str(cluster.roots["node001"])))} == {None}


@pytest.mark.parametrize(("profile", "rail"), [("roce-bond", "mlx5_bond_3"), ("roce-planes", "roce_r3:9")])
def test_the_cable_of_every_member_and_plane_is_read(tmp_path, profile, rail):
    def keep_one_card(machine):
        machine.hcas = [hca for hca in machine.hcas if hca.name == rail.partition(":")[0]]

    cluster = build(tmp_path / "cluster", 1, profile, faults=[f"1:bad_cable:{rail}"], customize=keep_one_card)
    ports = rdma.probe(Host(str(cluster.roots["node001"]))).ports
    expected = {rail: 15} if profile == "roce-bond" else {rail: 15, "roce_r3:3": 0, "roce_r3:6": 0, "roce_r3:12": 0}
    assert {port.name: port.cable.status_opcode for port in ports if port.cable} == expected


@pytest.mark.parametrize("faults", [(), ("representors_up",)])
def test_only_the_planes_of_an_adapter_are_rails(faults):
    run = fleet(facts("roce-planes", *faults))
    assert ([rail.name for rail in rails(run)], problems(run)) == (PLANES, set())
    assert [rail.interface for rail in rails(run)[:4]] == [f"eth_r0_p{plane}" for plane in range(4)]


@pytest.mark.parametrize(
    ("lost", "keeps_interface"),
    [
        (["roce_r2:6"], True),
        (["roce_r2:6"], False),
        ([name for name in PLANES if name.startswith("roce_r5")], True),
        ([name for name in PLANES if name.endswith(":9")], True),
    ],
    ids=["one", "one without its interface", "a whole card", "a whole plane"],
)
def test_planes_that_are_down_stay_rails_on_a_lone_node(lost, keeps_interface):
    node = facts("roce-planes")
    for name in lost:
        lose_link(node, name.partition(":")[0], int(name.partition(":")[2]), keeps_interface)
    assert down(fleet(node)) == sorted(lost)


def test_an_adapters_name_declares_all_its_planes():
    run = fleet(facts("roce-planes"), readiness_rails="roce_r0,roce_r1:6")
    assert [rail.name for rail in rails(run)] == [*PLANES[:4], "roce_r1:6"]
    assert {key[1] for key in problems(run)} == {"pci.near_rail"}


def test_management_devices_are_no_adapters():
    run = among_healthy(facts("h100", "smi_devices"))
    assert [port.device for port in run.nodes["node2"].facts.rdma.ports] == [f"mlx5_{n}" for n in range(8)]
    assert not problems(run)


def test_a_narrow_link_fails_although_it_has_room_for_one_plane():
    found = problems(fleet(facts("roce-planes", "pcie_narrow:roce_r1")))
    assert found == {("node1", "pci.rail_link", "fail", name) for name in PLANES[4:8]}
