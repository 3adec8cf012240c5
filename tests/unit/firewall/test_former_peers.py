"""Peers that move or leave, on simulated nodes with ufw."""

import json
import random

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.paths import RECORD
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall import roster_file
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.firewall.roster import (
    Peer,
    pack,
    to_number,
    unpack,
)
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect import inspection
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from lab.simulator import firewall
from support import settings
from support.engine import set_options
from support.runs import facts_of, judged

ONE, TWO, THREE, NEW = "198.18.0.11", "198.18.0.12", "198.18.0.13", "198.18.0.77"


class Site:
    def __init__(self, folder, profile="a800"):
        self.cluster = settings.small_cluster(folder, 3, profile)
        self.roots = dict(self.cluster.roots)

    def inspect(self, names, **variables):
        run = judged({name: facts_of(self.roots[name]) for name in names}, **variables)
        for name in names:
            set_options(run.nodes[name], root=str(self.roots[name]))
        return run

    def configure(self, *names, inventory=None, earlier=None, unreachable=None, **variables):
        run = self.inspect(names or self.roots, **variables)
        run.not_selected = [name for name in inventory or self.roots if name not in run.nodes]
        run.tags, run.earlier_nodes = ["cluster_firewall"], earlier.nodes if earlier else {}
        if unreachable:
            run.nodes[unreachable].inspected, run.nodes[unreachable].contact.failure = None, "unreachable"
        judge_facts(run.with_earlier_nodes())
        decision = stages.plan(run)
        while decision.values["nodes"]:
            settings.dispatch(run, ["cluster_firewall"])
            decision = stages.next_wave(run)
        settings.dispatch(run, [inspection.FACTS.key()])
        stages.judge(run)
        settings.release_stages.plan(run)
        settings.dispatch(run, ["internal_release"])
        return run

    def move(self, name, address):
        with self.cluster.node(name).changing() as machine:
            machine.interface(machine.management).addresses = [f"{address}/24"]

    def trusts(self, name, *addresses):
        return [firewall.accepts(self.cluster.node(name), address) for address in addresses]


def complaints(run):
    findings = ((node.name, it) for node in run.nodes.values() for it in node.findings if it.is_problem)
    return {(name, it.check, it.status, it.observed) for name, it in findings if it.check.startswith("firewall.")}


def changed(run):
    return [node.name for node in run.nodes.values() if node.changes]


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path / "cluster")
    made.configure()
    return made


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    """For the tests in which nothing may change."""
    made = Site(tmp_path_factory.mktemp("settled") / "cluster")
    made.configure()
    return made


def test_a_changed_address_is_replaced_also_for_the_next_boot(site):
    site.move("node002", NEW)
    audit = site.inspect(["node001", "node002"])
    assert f"trusts {TWO}/32, which a peer has given up" in [it.before for it in audit.nodes["node001"].pending_changes]

    assert complaints(site.configure()) == set()

    for name in site.roots:
        firewall.reload(site.cluster.node(name))
        assert site.trusts(name, ONE, TWO, THREE, NEW) == [True, False, True, True]
    assert changed(site.configure()) == []


def test_under_a_limit_the_configured_nodes_replace_it_and_keep_the_others(site):
    site.move("node002", NEW)

    assert complaints(site.configure("node001", "node002")) == set()
    assert site.trusts("node001", TWO, THREE, NEW) == [False, True, True]
    assert site.trusts("node003", TWO, NEW) == [True, False]

    site.configure("node002", "node003")
    assert site.trusts("node003", ONE, TWO, NEW) == [True, False, True]


def test_a_newer_report_replaces_an_address_and_an_older_one_cannot_bring_it_back(site):
    older = site.inspect(["node002"])
    older.nodes["node002"].facts.finished_at -= 3600
    site.move("node002", NEW)

    site.configure("node001", earlier=site.inspect(["node002"]))
    assert site.trusts("node001", TWO, THREE, NEW) == [False, True, True]

    run = site.configure("node001", earlier=older)
    assert (changed(run), complaints(run)) == ([], set())


def test_a_report_of_the_other_nodes_does_not_allow_pruning(settled):
    run = settled.configure("node001", earlier=settled.inspect(["node002", "node003"]), readiness_firewall_prune=True)
    assert [check for _node, check, *_ in complaints(run)] == ["firewall.prune"]


def test_an_address_that_went_to_another_peer_or_is_an_extra_peer_stays(site):
    site.move("node002", THREE)
    site.move("node003", NEW)
    site.configure(readiness_firewall_extra_peers=[TWO])
    assert site.trusts("node001", TWO, THREE, NEW) == [True, True, True]


@pytest.mark.parametrize(
    ("names", "how"),
    [
        (["node001", "node002"], {}),
        ([], {"unreachable": "node003"}),
        (["node001", "node002"], {"inventory": ["node001", "node002"], "readiness_node_count": 3}),
    ],
    ids=["limit", "unreachable", "slice"],
)
def test_an_absent_peer_is_neither_dropped_nor_called_former(settled, names, how):
    run = settled.configure(*names, **how)
    assert (changed(run), complaints(run), settled.trusts("node001", THREE)) == ([], set(), [True])


def test_a_rail_without_its_address_keeps_it_while_another_port_moves(tmp_path):
    site = Site(tmp_path / "cluster", "l40s")
    site.configure()
    with site.cluster.node("node002").changing() as machine:
        rail = machine.interface(machine.rails[0].netdev).addresses.pop().partition("/")[0]
    site.move("node002", NEW)

    assert complaints(site.configure()) == set()
    assert site.trusts("node001", rail, TWO, NEW) == [True, False, True]


def test_a_node_that_left_the_inventory_is_named_until_it_is_pruned(site):
    rest = ["node001", "node002"]
    named = f"also trusts {THREE}/32 (last seen on node003)"

    run = site.configure("node001", inventory=rest)
    assert complaints(run) == {("node001", "firewall.former_peers", "warn", named)}
    assert site.trusts("node001", THREE) == [True]

    site.configure(*rest, inventory=rest, readiness_firewall_prune=True)
    run = site.configure(*rest, inventory=rest)
    assert (changed(run), complaints(run), site.trusts("node001", THREE)) == ([], set(), [False])


def test_a_node_that_is_listed_by_its_address_is_known_again(tmp_path):
    site = Site(tmp_path / "cluster")
    site.roots = dict(zip((ONE, TWO, THREE), site.roots.values(), strict=True))
    site.configure()
    site.move("node002", NEW)
    site.roots[NEW] = site.roots.pop(TWO)

    assert complaints(site.configure()) == set()
    assert site.trusts("node001", TWO, THREE, NEW) == [False, True, True]


@pytest.mark.parametrize("has_report", [False, True])
def test_rules_from_before_there_was_a_roster(tmp_path, has_report):
    site = Site(tmp_path / "cluster")
    report = site.inspect(site.roots)
    for root in site.roots.values():
        settings.call("cluster_firewall", root, peers=[ONE, TWO, THREE], confirm_within_s=0)
    record = site.roots["node001"] / RECORD.lstrip("/")
    as_written = json.loads(record.read_text())
    assert complaints(site.inspect(site.roots)) == set()
    site.move("node002", NEW)

    run = site.configure(earlier=report if has_report else None)

    named = {(name, "firewall.former_peers", "warn", f"also trusts {TWO}/32") for name in site.roots}
    assert (complaints(run), site.trusts("node001", TWO)) == ((set(), [False]) if has_report else (named, [True]))
    assert json.loads(record.read_text()) == as_written
    settings.restore(site.cluster)
    assert (site.trusts("node001", TWO, NEW), record.parent.exists()) == ([False, False], False)


def test_a_damaged_roster_drops_nobody_and_is_written_again(site):
    (site.roots["node001"] / roster_file.PATH.lstrip("/")).write_text("eJwr\x00 damaged")
    run = site.configure()
    assert (changed(run), complaints(run)) == (["node001"], set())
    assert list(unpack(run.nodes["node001"].facts.firewall.roster)) == list(site.roots)


def test_a_large_roster_is_small_enough_to_travel_with_every_nodes_facts():
    noise = random.Random(1)
    roster = {
        f"gpu{node:04}": Peer(
            {f"rail{rail}": to_number("198.18.0.0") + rail * 4096 + node for rail in range(9)},
            1_800_000_000 + node // 32 + noise.randrange(2),
        )
        for node in range(4096)
    }
    roster["gpu"] = Peer({"management": to_number("2001:db8::1")}, 0, "machine")
    assert unpack(pack(roster)) == roster
    assert len(pack(roster)) < 8000
