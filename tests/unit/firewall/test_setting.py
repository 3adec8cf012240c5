"""The firewall through the configure and restore stages, on simulated nodes with ufw."""

import copy
import subprocess

import netaddr
import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from lab.simulator import firewall
from support import settings
from support.engine import validate
from support.runs import facts_of, judged, problems

STRANGER = "198.18.0.99"
TAGS = ["cluster_firewall"]


def configure(cluster, mode="trust_peers", **variables):
    return settings.configure(cluster, tags=TAGS, readiness_firewall=mode, **variables)


def firewall_problems(run):
    return {(node, check, status) for node, check, status, _ in problems(run) if check.startswith("firewall.")}


def admits(cluster, address):
    return [firewall.accepts(cluster.node(name), address) for name in cluster.roots]


def orders(run):
    run.check_mode, run.tags = True, TAGS
    stages.plan(run)
    return {name: node.outbox["cluster_firewall"]["args"] for name, node in run.nodes.items() if node.outbox}


@pytest.fixture
def cluster(tmp_path):
    return settings.small_cluster(tmp_path / "cluster", 2)


@pytest.fixture(scope="module")
def roce_facts(tmp_path_factory):
    cluster = settings.small_cluster(tmp_path_factory.mktemp("roce") / "cluster", 3, "l40s")
    addresses = {name: cluster.node(name).machine for name in cluster.roots}
    return {name: facts_of(root) for name, root in cluster.roots.items()}, addresses


def test_check_mode_warns_and_writes_nothing(cluster):
    before = cluster.snapshot()
    run = configure(cluster, check=True)
    assert firewall_problems(run) == {(name, "firewall.peers", "warn") for name in cluster.roots}
    assert cluster.snapshot() == before


def test_peers_get_in_also_after_ufw_reloads_and_restore_leaves_no_trace(cluster):
    before, peer = cluster.snapshot(), cluster.node("node002").machine.address
    assert firewall_problems(configure(cluster)) == set()
    subprocess.run([cluster.roots["node001"] / "usr/bin/ufw", "reload"], check=True)
    assert (admits(cluster, peer), admits(cluster, STRANGER)) == ([True, True], [False, False])
    assert not settings.module_calls(configure(cluster))

    settings.restore(cluster)
    assert cluster.snapshot() == before


def test_disable_admits_everybody_and_is_restored(cluster):
    before = cluster.snapshot()
    configure(cluster)
    assert firewall_problems(configure(cluster, "disable")) == set()
    assert admits(cluster, STRANGER) == [True, True]
    settings.restore(cluster)
    assert cluster.snapshot() == before


def test_leave_only_warns(cluster):
    run = configure(cluster, "leave")
    assert firewall_problems(run) == {(name, "firewall.peers", "warn") for name in cluster.roots}
    assert not settings.module_calls(run)


def test_a_site_that_admits_its_nodes_already_is_not_changed(cluster):
    for node in map(cluster.node, cluster.roots):
        allowed = "-A ufw-user-input -s 198.18.0.0/16 -j ACCEPT\nCOMMIT"
        node.write(firewall.RULES, node.read(firewall.RULES).replace("COMMIT", allowed))
        firewall.reload(node)
    run = configure(cluster)
    assert firewall_problems(run) == set()
    assert not settings.module_calls(run)


def test_a_former_peer_stays_until_it_is_pruned(cluster):
    configure(cluster, readiness_firewall_extra_peers=[STRANGER])
    configure(cluster)
    assert admits(cluster, STRANGER) == [True, True]
    configure(cluster, readiness_firewall_prune=True)
    assert admits(cluster, STRANGER) == [False, False]
    assert admits(cluster, cluster.node("node001").machine.address) == [True, True]


def test_peers_that_were_lost_from_the_boot_file_are_saved_again(cluster):
    boot_file = cluster.roots["node001"] / "etc/ufw/before.rules"
    as_delivered = boot_file.read_text()
    configure(cluster)
    configured = boot_file.read_text()
    boot_file.write_text(as_delivered)
    configure(cluster)
    assert boot_file.read_text() == configured != as_delivered


def test_peers_are_the_management_and_rail_addresses_of_accelerator_nodes_only(roce_facts):
    facts, machines = copy.deepcopy(roce_facts[0]), roce_facts[1]
    facts["node003"]["gpu"] = {"vendor": None}
    run = judged(facts)
    expected = set()
    for machine in (machines["node001"], machines["node002"]):
        rails = [machine.interface(rail.netdev).addresses[0].partition("/")[0] for rail in machine.rails]
        assert rails
        expected |= {machine.address, *rails}
    sent = orders(run)
    assert sent.keys() == {"node001", "node002"}
    assert set(map(str, netaddr.IPSet(sent["node001"]["peers"].split(",")))) == expected


@pytest.mark.parametrize("gap", ["limit", "unreachable"])
def test_pruning_is_refused_on_a_partial_run(roce_facts, gap):
    run = judged(roce_facts[0], readiness_firewall_prune=True)
    assert orders(copy.deepcopy(run))["node001"]["prune"] is True
    if gap == "limit":
        run.not_selected = ["node004"]
    else:
        run.nodes["node003"].inspected, run.nodes["node003"].contact.failure = None, "unreachable"
    judge_facts(run)
    assert ("node001", "firewall.prune", "warn") in firewall_problems(run)
    assert orders(run)["node001"]["prune"] is False


def test_a_stopped_ufw_warns_only_while_its_unit_starts_at_boot(cluster):
    for root in cluster.roots.values():
        subprocess.run([root / "usr/bin/ufw", "disable"], check=True)
        (root / firewall.CONFIG.lstrip("/")).write_text("ENABLED=yes\n")
    (cluster.roots["node002"] / "etc/systemd/system/multi-user.target.wants/ufw.service").unlink()
    assert firewall_problems(configure(cluster, check=True)) == {("node001", "firewall.lasting", "warn")}


def test_a_lone_node_has_nobody_to_admit(roce_facts):
    assert orders(judged({"node001": roce_facts[0]["node001"]})) == {}


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        (lambda facts: facts.update(enabled=["firewalld", "ufw"]), "firewall.lasting"),
        (lambda facts: facts["filters"][0].update(peers="198.18.0.0/15", is_lasting=False), "firewall.lasting"),
        (lambda facts: facts.update(outgoing_filters=["ufw"]), "firewall.outgoing"),
    ],
)
def test_what_the_collection_cannot_put_right_is_named(roce_facts, edit, check):
    facts = copy.deepcopy(roce_facts[0])
    edit(facts["node002"]["firewall"])
    assert [node for node, found, _ in firewall_problems(judged(facts)) if found == check] == ["node002"]


def test_an_unreadable_firewall_is_unknown_and_is_not_changed(cluster):
    (cluster.roots["node001"] / "usr/bin/iptables-save").write_text("#!/bin/sh\necho garbage\n")
    run = configure(cluster)
    assert firewall_problems(run) == {("node001", "firewall.peers", "unknown")}
    assert ("node001", "cluster_firewall") not in settings.module_calls(run)


@pytest.mark.parametrize("peer", ["10.1", "login1", "192.0.2.7/24"])
def test_an_extra_peer_must_be_an_address_or_a_network(peer):
    with pytest.raises(UserError, match="readiness_firewall_extra_peers"):
        validate({"readiness_firewall_extra_peers": [peer]})
