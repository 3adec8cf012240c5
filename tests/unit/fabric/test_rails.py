"""Which leaf each rail is on: the faults that are named, and the designs that raise nothing."""

import random
import re
from collections import Counter

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.filter.parse_output import parse_output
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.subnets import KnownSubnets
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import figures
from support import fabrics
from support.corpus import CORPUS, needs_corpus
from support.fabrics import cabled, move, named_cables, of_nodes, of_switches, pool, surveyed, swap
from support.fleets import finding


def judged(network, nodes, rails=8):
    return surveyed(pool(nodes, rails), network)


@pytest.mark.parametrize(("nodes", "rails"), [(3, 2), (3, 4), (3, 8), (4, 2), (40, 8)])
def test_a_swap_is_one_fault_with_both_adapters_and_both_ports(nodes, rails):
    network = cabled(nodes, rails)
    swap(network, (2, 0), (2, 1))
    run = judged(network, nodes, rails)

    assert of_nodes(run) == {("gpu0002", "fabric.rails", "fail", "mlx5_0,mlx5_1")}
    found = finding(run, "gpu0002", "fabric.rails")
    assert found.observed == "swapped: mlx5_0 is on leaf1-1 port 2, and mlx5_1 on leaf1-0 port 2"
    assert [name for name, node in run.nodes.items() if run.status(node) != "audited"] == ["gpu0002"]
    assert of_switches(run) == {}


def test_a_swap_between_two_nodes_fails_both_and_each_names_the_other():
    network = cabled(4)
    swap(network, (1, 3), (4, 5))
    run = judged(network, 4)

    assert of_nodes(run) == {
        ("gpu0001", "fabric.rails", "fail", "mlx5_3"),
        ("gpu0004", "fabric.rails", "fail", "mlx5_5"),
    }
    assert "and gpu0004 mlx5_5 on leaf1-3 port 1" in finding(run, "gpu0001", "fabric.rails").observed


@pytest.mark.parametrize(
    ("leaf", "status"), [("leaf1-4", "fail"), ("leaf2-4", "fail"), ("spine2", "fail"), ("leaf2-3", "warn")]
)
def test_a_single_cable_is_sent_back_to_its_leaf(leaf, status):
    network = cabled(8, leaf_size=4)
    move(network, (2, 3), leaf, 60)
    run = judged(network, 8)

    assert of_nodes(run) == {("gpu0002", "fabric.rails", status, "mlx5_3")}
    found = finding(run, "gpu0002", "fabric.rails")
    assert f"{leaf} port 60" in found.observed and found.remedy.advice.endswith("to leaf1-3.")
    assert len({node.cabling.leaf_group for node in run.nodes.values()}) == 2


def test_three_cables_in_a_ring_and_swaps_on_most_nodes_are_all_named():
    network = cabled(4)
    for one, other in (((1, 0), (1, 1)), ((1, 1), (1, 2)), ((2, 3), (2, 4)), ((3, 5), (3, 6))):
        swap(network, one, other)

    wrong = {1: (0, 1, 2), 2: (3, 4), 3: (5, 6)}
    expected = {(fabrics.name(node), f"mlx5_{rail}") for node, rails in wrong.items() for rail in rails}
    assert named_cables(judged(network, 4)) == expected


def test_where_two_nodes_disagree_neither_is_ready_until_a_plan_settles_it():
    network = cabled(2)
    swap(network, (2, 1), (2, 2))
    plan = "from,from_port,to,to_port\n" + "".join(
        f"{fabrics.name(node)},mlx5_{rail},leaf1-{rail},{node}\n" for node in (1, 2) for rail in range(8)
    )

    alone, settled = judged(network, 2), surveyed(pool(2), network, plan=plan)

    assert [alone.status(node) for node in alone.nodes.values()] == ["unproven", "unproven"]
    assert [settled.status(node) for node in settled.nodes.values()] == ["audited", "not_ready"]
    assert finding(settled, "gpu0002", "fabric.rails").observed.startswith("swapped")


def test_a_node_alone_on_its_leaf_is_compared_with_nothing_and_does_not_pass():
    run = judged(cabled(3, leaf_of=lambda node, _rail: f"leaf{node // 3}"), 3)

    assert [finding(run, name, "fabric.rails").status for name in run.nodes] == ["pass", "pass", "not_applicable"]


def test_leaves_with_two_rails_each_still_show_a_swap_between_them():
    network = cabled(8, leaf_of=lambda _node, rail: f"leaf{rail // 2}")
    swap(network, (3, 0), (3, 1))  # on one leaf
    swap(network, (5, 1), (5, 2))

    assert of_nodes(judged(network, 8)) == {("gpu0005", "fabric.rails", "fail", "mlx5_1,mlx5_2")}


def test_a_rail_that_is_down_on_most_nodes_hides_no_swap():
    network = cabled(4)
    for node in (1, 2, 3):
        network.unplug((fabrics.guid(node, 7), 1))
    swap(network, (4, 0), (4, 1))
    run = judged(network, 4)

    assert named_cables(run) == {("gpu0004", "mlx5_0"), ("gpu0004", "mlx5_1")}
    assert finding(run, "gpu0001", "fabric.rails").status == "not_applicable"


def shuffled(seed, leaves):
    return lambda node, rail: f"leaf{random.Random(seed * 1000 + node).sample(range(leaves), 8)[rail]}"


DESIGNS = {
    "a leaf for each rail": lambda node, rail: f"leaf{(node - 1) // 10}-{rail}",
    "one switch": lambda _node, _rail: "leaf",
    "top of rack": lambda node, _rail: f"leaf{(node - 1) // 4}",
    "two in each rack": lambda node, rail: f"leaf{(node - 1) // 4}-{rail // 4}",
    "filled node by node": lambda node, rail: f"leaf{((node - 1) * 8 + rail) // 36}",
    "filled rail by rail": lambda node, rail: f"leaf{(rail * 21 + node - 1) // 32}",
    "rotated on each node": lambda node, rail: f"leaf{(node + rail) % 8}",
    "mirrored on every other node": lambda node, rail: f"leaf{rail if node % 2 else 7 - rail}",
    "one rail on two leaves": lambda node, rail: (
        f"leaf{rail}" + "b" * (rail == 7 and node % 2 and node < 21) if node < 21 else "x"
    ),
    "the last node on a switch of its own": lambda node, rail: f"leaf{rail}" if node < 21 else "spare",
    **{f"any of {leaves} leaves, {seed}": shuffled(seed, leaves) for leaves in (8, 12, 40) for seed in range(4)},
}


@pytest.mark.parametrize("design", DESIGNS)
def test_a_design_raises_nothing(design):
    run = judged(cabled(21, leaf_of=DESIGNS[design]), 21)

    assert (of_nodes(run), of_switches(run)) == (set(), {})


@pytest.mark.parametrize("nodes", [15, 17, 30, 31, 33, 34])
def test_leaves_that_were_filled_one_after_another_raise_nothing(nodes):
    network = cabled(nodes, leaf_of=lambda node, rail: f"leaf{(rail * nodes + node - 1) // 32}")

    assert of_nodes(judged(network, nodes)) == set()


def test_a_node_whose_cables_are_all_one_leaf_on_is_no_design():
    network = cabled(5)
    for rail in range(7):
        swap(network, (2, rail), (2, rail + 1))

    assert named_cables(judged(network, 5)) == {("gpu0002", f"mlx5_{rail}") for rail in range(8)}


@pytest.mark.parametrize(
    ("nodes", "leaf_size", "there", "status"),
    [(8, 8, "spine1", "fail"), (8, 4, "spine1", "fail"), (16, 8, "leaf2-0", "warn"), (8, 8, "storage", "warn")],
)
def test_a_bundle_of_wrong_cables_is_named_too(nodes, leaf_size, there, status):
    network = cabled(nodes, leaf_size=leaf_size)
    network.add_switch("storage")
    for node in (1, 2, 3):
        move(network, (node, 0), there, 200 + node)

    assert of_nodes(judged(network, nodes)) == {
        (f"gpu000{node}", "fabric.rails", status, "mlx5_0") for node in (1, 2, 3)
    }


def test_a_plan_of_one_node_outvotes_nobody_and_approves_only_what_is_not_marked():
    network = cabled(8)
    swap(network, (1, 0), (1, 1))
    plan = "from,from_port,to,to_port,notes\ngpu0001,mlx5_0,leaf1-1,1,NOTE\ngpu0001,mlx5_1,leaf1-0,1,NOTE\n"

    for note, status in (("", "warn"), ("fabric.rails", "fail")):
        found = of_nodes(surveyed(pool(8), network, plan=plan.replace("NOTE", note)))
        assert {it for it in found if it[1] == "fabric.rails"} == {("gpu0001", "fabric.rails", status, "mlx5_0,mlx5_1")}


def test_mixed_rails_are_listed_as_not_tested():
    run = judged(cabled(8, leaf_of=DESIGNS["rotated on each node"]), 8)

    assert "mix rails" in run.nodes["gpu0001"].not_tested["which leaf each rail is on"]


@pytest.mark.parametrize(("nodes", "seeds"), [(16, 20), (64, 8), (256, 2)])
def test_every_wrong_cable_is_named_and_no_right_one(nodes, seeds):
    for seed in range(seeds):
        network, wrong = fabrics.miscabled(nodes, random.Random(seed), leaf_size=min(32, nodes // 2))

        assert named_cables(judged(network, nodes)) == wrong, seed


@needs_corpus
def test_a_real_fabric():
    text = (CORPUS / "host/ibnetdiscover/ndr-dgx-fabric.txt").read_text()
    parsed = parse_output(text, "ibnetdiscover")
    assert [len(parsed[key]) for key in ("switches", "adapters", "links")] == [40, 582, 1114]
    assert {(link["width"], link["speed"]) for link in parsed["links"]} == {(4, "NDR")}

    # The capture comes without its nodes' sysfs, so here their descriptions must say whose GUID each is.
    hosts = {}
    for adapter in parsed["adapters"]:
        if named := re.fullmatch(r"(\S+-dgx-\S+) (HCA-|mlx5_)(\d+)", adapter["description"]):
            hosts.setdefault(named[1], []).append((int(named[3]), int(adapter["guid"], 16)))
    whole = {name: [guid for _rail, guid in sorted(own)] for name, own in hosts.items() if len(own) == 4}
    run = surveyed(fabrics.run_of(whole), text)

    ((node, check, status, parts),) = of_nodes(run)
    assert (node.startswith("b08-p1-dgx-08"), check, status, parts) == (True, "fabric.rails", "fail", "mlx5_2,mlx5_3")
    assert Counter(check for check, _switch in of_switches(run)) == {"fabric.uplinks": 12}
    (subnet,) = run.state(KnownSubnets).now
    assert figures.fabric_line(subnet).startswith("Fabric: 40 switches (31 of them leaves) and 1074 cables")
