"""The links between switches, what ibnetdiscover's text may be like, and what the module makes of poor answers."""

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.gpu_cluster.readiness.plugins.filter.parse_output import parse_output
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._fabric import paths
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._fabric.rail_layout import Plug
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.subnets import KnownSubnets
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import figures
from lab.simulator import assemble, build
from lab.simulator.fabric.network import Network
from support import fabrics
from support.fabrics import RATE, cabled, guid, of_nodes, of_switches, pool, surveyed, switch
from support.modules import run_module
from support.reports import read_report, write_report

NODES = 8


@pytest.fixture
def network():
    return cabled(NODES, 4, leaf_size=4, spines=2, uplinks=4)


def faults(*texts):
    run = pool(NODES, 4)
    for text in texts:
        surveyed(run, text)
    assert of_nodes(run) == set()
    return of_switches(run)


@pytest.mark.parametrize(("rate", "flaw"), [("1xNDR", "narrow"), ("2xNDR", "narrow"), ("4xHDR", "slow")])
def test_a_link_under_its_rate_is_named_with_both_ends(network, rate, flaw):
    network.set_rate((switch(network, "leaf2-1"), 102), rate)

    assert faults(network) == {
        ("fabric.links", "leaf2-1 port 102"): f"{flaw}: its link to spine2 port 11 runs at {rate}"
    }


def test_slow_links_are_named_although_they_are_most(network):
    slow = [end for end in network.ends if end[1] in (101, 102, 103)]
    for end in slow:
        network.set_rate(end, "4xEDR")

    assert len(faults(network)) == len(slow) == 24


def test_a_pulled_cable_shows_against_the_kin_and_stays_missing_until_it_is_back(network):
    whole = network.text(guid(1, 0))
    network.unplug((switch(network, "leaf1-2"), 103))
    short = {("fabric.uplinks", "leaf1-2"): "3 uplinks; it lacks 1 to spine1"}

    assert faults(network) == short
    assert faults(whole, network, network) == {
        **short,
        ("fabric.links", "leaf1-2 port 103"): "missing: it had a link to spine1 port 6",
    }
    assert faults(whole, network, whole) == {}


def test_leaves_that_lack_an_uplink_are_named_although_they_are_most(network):
    short = ["leaf1-0", "leaf1-1", "leaf1-2", "leaf2-0", "leaf2-1"]
    for number, leaf in enumerate(short):
        network.unplug((switch(network, leaf), 101 + number % 4))

    assert [leaf for _check, leaf in faults(network)] == short


def parted(network, *leaves):
    """The two subnets that are left without these leaves' uplinks."""
    guids = {switch(network, leaf) for leaf in leaves}
    for end in [end for end in network.ends if end[0] in guids and end[1] > 100]:
        network.unplug(end)
    cut = {near: far for near, far in network.ends.items() if guids & {near[0], far[0][0]}}
    rest = {near: far for near, far in network.ends.items() if near not in cut}
    return [Network(network.nodes, ends) for ends in (rest, cut)]


def test_a_leaf_without_any_uplink_fails_the_fabric(network, tmp_path):
    run = surveyed(pool(NODES, 4), network)
    surveyed(run, *parted(network, "leaf2-0"))

    found = of_switches(run)
    assert (
        found.pop(("fabric.reach", "leaf2-0"))
        == "mlx5_0 of gpu[0005-0008] is in another subnet than that of gpu[0001-0004]"
    )
    assert list(found) == [("fabric.links", f"leaf2-0 port {port}") for port in range(101, 105)]
    assert of_nodes(run) == set() and read_report(write_report(run, tmp_path))["verdict"] == "not_ready"


@pytest.mark.parametrize("apart", [("leaf1-3", "leaf2-3"), ("leaf2-0", "leaf2-1", "leaf2-2", "leaf2-3")])
def test_a_subnet_for_a_rail_or_for_a_pod_is_no_fault(network, apart):
    assert of_switches(surveyed(pool(NODES, 4), *parted(network, *apart))) == {}


def test_a_spine_that_is_gone_is_one_finding(network):
    whole = network.text(guid(1, 0))
    for end in [end for end in network.ends if end[0] == switch(network, "spine2")]:
        network.unplug(end)

    assert list(faults(whole, network)) == [("fabric.links", "spine2")]


def test_a_silent_switch_is_named_by_the_routes_that_timed_out(network):
    """The complaint is worded as the real tool's over ibsim."""
    whole = network.text(guid(1, 0))
    ports = sorted(network.ends[end][0] for end in network.ends if end[0] == switch(network, "leaf2-3"))
    uplinks = [end for end in ports if network.nodes[end[0]][0] == "S"]
    for end in ports:
        network.unplug(end)
    routes = [f"0,1,{101 if spine == switch(network, 'spine1') else 102},{port}" for spine, port in uplinks]
    said = "".join(
        f"src/query_smp.c:186; umad (DR path slid 0; dlid 0; {it} Attr 0x11:0) bad status 110; Connection timed out\n"
        for it in routes
    )

    assert faults(whole, said + network.text(guid(1, 0))) == {
        (
            "fabric.answers",
            "leaf2-3",
        ): "no answer from behind spine1 port 15, spine1 port 16, spine2 port 15, spine2 port 16"
    }


def test_an_uplink_into_the_wrong_spine_is_named(network):
    end = switch(network, "leaf1-0"), 101
    network.unplug(end)
    network.connect(end, (switch(network, "spine2"), 60), RATE)

    assert faults(network) == {("fabric.uplinks", "leaf1-0"): "4 uplinks; it lacks 1 to spine1"}


def test_a_smaller_leaf_a_host_on_a_spine_and_a_leaf_without_hosts_raise_nothing(network):
    small, empty, spines = network.add_switch("storage"), network.add_switch("new"), ["spine1", "spine2"]
    for number, end in enumerate([(small, 1), (small, 2), (switch(network, "spine1"), 50)]):
        network.add_adapter(guid(99, number), "another host")
        network.connect((guid(99, number), 1), end, RATE)
    for port, spine in enumerate(spines):
        network.connect((small, 40 + port), (switch(network, spine), 51), RATE)
    for port, spine in enumerate(spines * 2):
        network.connect((empty, 40 + port), (switch(network, spine), 52 + port), RATE)
    run = surveyed(pool(NODES, 4), network)

    assert of_switches(run) == {}
    (subnet,) = run.state(KnownSubnets).now
    assert [it.name for it in subnet.switches.values() if it.level] == spines


def test_the_oversubscription_is_by_bandwidth():
    network = cabled(NODES, 4, spines=2, uplinks=4)
    network.unplug((switch(network, "leaf1-3"), 101))
    (subnet,) = surveyed(pool(NODES, 4), network).state(KnownSubnets).now

    assert figures.fabric_line(subnet).endswith("oversubscription 2:1, and 2.67:1 on leaf1-3")


def test_a_slow_path_names_the_faulty_link_that_it_may_cross_and_no_other(network):
    for leaf in ("leaf1-0", "leaf1-1"):
        network.set_rate((switch(network, leaf), 101), "1xNDR")
    run, rail = surveyed(pool(NODES, 4), network), [("mlx5_0", "mlx5_0")]

    assert paths.between(run, ("gpu0001", "gpu0005"), rail) == (
        " The path may cross the faulty link leaf1-0 port 101 to spine1 port 1, among the uplinks of "
        "leaf1-0 (ports 101-104) and leaf2-0 (ports 101-104)."
    )
    assert paths.between(run, ("gpu0001", "gpu0002"), rail).endswith("only leaf1-0 port 1, leaf1-0 port 2.")


def test_switches_that_share_a_description_go_by_their_guids(network):
    for it in (switch(network, "leaf1-0"), switch(network, "leaf1-1")):
        network.nodes[it] = ("S", "Quantum Mellanox Technologies")
    cables = surveyed(pool(NODES, 4), network).nodes["gpu0001"].cabling.cables

    assert [cable.switch for cable in cables] == ["0x02005e0400000100", "0x02005e0400000200", "leaf1-2", "leaf1-3"]


def test_so_does_a_switch_that_is_named_like_a_node_or_like_one_of_another_subnet(network):
    subnets = parted(network, "leaf2-3")
    for label, name in (("leaf1-0", "GPU0003"), ("leaf2-3", "leaf1-3")):
        network.nodes[switch(network, label)] = ("S", name)
    cables = surveyed(pool(NODES, 4), *subnets).nodes["gpu0001"].cabling.cables

    assert [cable.switch[:2] for cable in cables] == ["0x", "le", "le", "0x"]


def test_an_output_that_is_cut_anywhere_is_refused(network):
    lines = network.text(guid(1, 0)).splitlines()
    cables = sum(line.startswith("[") for line in lines) // 2
    assert len(parse_output("\r\n".join(lines), "ibnetdiscover")["links"]) == cables == 64

    for length in range(12, len(lines)):
        with pytest.raises(AnsibleFilterError, match="cut short"):
            parse_output("\n".join(lines[:length]), "ibnetdiscover")


def test_a_description_cannot_pass_for_a_rate_or_a_cable(network):
    network.nodes[switch(network, "spine1")] = ("S", 'x" lid 9 1xSDR [7] "S-02005e0400000100"[1] "')

    assert faults(network) == {}


@pytest.mark.parametrize(
    ("texts", "cause"), [(["#\n# Topology file\n"], "no switch or adapter"), ([cabled(2), cabled(2)], "same subnet")]
)
def test_a_saved_output_that_cannot_serve_stops_the_run(texts, cause):
    with pytest.raises(UserError, match=f"readiness_fabric_dump .*{cause}"):
        surveyed(pool(2), *texts)


def test_a_saved_output_of_other_nodes_tests_nothing():
    stranger = Network()
    stranger.add_adapter(guid(77, 0), "gpu0001 mlx5_0")
    stranger.connect((guid(77, 0), 1), (stranger.add_switch("leaf"), 1), RATE)
    node = surveyed(pool(1), stranger).nodes["gpu0001"]

    assert (node.cabling.cables, node.not_tested) == ([], {"cabling": "a rail's GUID is not in readiness_fabric_dump"})


ERRORS = "ibqueryerrors --skip-sl --switch --threshold-file /dev/null -s PortXmitWait -C mlx5_2 -P 1"
SUMMARY = "\n## Summary: {} nodes checked, 0 bad nodes found\n"


@pytest.mark.parametrize(
    ("printed", "uncounted"),
    [
        ("ibwarn: [7] sa_query: umad_recv failed", None),
        (SUMMARY.format(1), None),
        (SUMMARY.format(8) + "##          64 PMA query failures", None),
        ("ibwarn: [7] print_errors: IB_GSI_PORT_COUNTERS query failed on leaf, Lid 1 port 3" + SUMMARY.format(8), 1),
        (SUMMARY.format(8), 0),
    ],
)
def test_counters_count_only_with_proof_of_a_whole_answer(tmp_path, printed, uncounted):
    cluster = build(tmp_path, 1, "a800", customize=lambda machine: assemble.add_answer(machine, ERRORS, printed))
    result = run_module("fabric_facts", root=str(cluster.roots["node001"]), ports=["mlx5_2", "mlx5_3", "mlx5_9"])

    facts = result["ansible_facts"]["fabric_facts"]
    (subnet,) = facts["subnets"]
    assert (None if subnet["errors"] is None else len(subnet["uncounted"])) == uncounted
    assert [problem["subject"] for problem in facts["problems"]] == ["mlx5_9"] and not result["changed"]


def test_judging_grows_linearly(monkeypatch):
    """Counted in the cables that are looked at, since a test is not timed."""
    looks = []
    monkeypatch.setattr(Plug, "leaf", property(lambda plug: looks.append(1) or plug.cable.switch_id))
    counts = []
    for nodes in (64, 256):
        looks.clear()
        surveyed(pool(nodes), fabrics.cabled(nodes))
        counts.append(len(looks))

    assert counts[1] == 4 * counts[0]
