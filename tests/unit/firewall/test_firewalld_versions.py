"""What differs between firewalld's versions, after src/firewall/core/ipXtables.py, nftables.py and rich.py."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall import (
    facts,
    firewalld,
    firewalld_zones,
)
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall.addresses import Addresses
from support.launch import plant_tool

PEER = Addresses.of(["2001:db8::7"])
SOURCE = 'family="ipv6" source address="2001:db8::/64"'


def node(root, dispatch="INPUT_ZONES", more="", config=""):
    """With the iptables backend."""
    chains = "".join(f":{name} - [0:0]\n-A INPUT -j {name}\n" for name in ("INPUT_direct", *dispatch.split()))
    table = f"*filter\n:INPUT ACCEPT [0:0]\n{chains}-A INPUT -j REJECT\n{more}COMMIT"
    plant_tool(root, "iptables-save", f"echo '{table}'")
    plant_tool(root, "firewall-cmd", "echo 'public\n  target: default\ntrusted\n  target: ACCEPT'")
    for path, text in (("proc/7/comm", "firewalld"), ("etc/firewalld/firewalld.conf", config)):
        (root / path).parent.mkdir(parents=True)
        (root / path).write_text(text)
    return Host(str(root))


@pytest.mark.parametrize(
    "dispatch", ["INPUT_ZONES_SOURCE INPUT_ZONES", "INPUT_POLICIES", "INPUT_dispatch"], ids=["0.6", "2.0", "2.5"]
)
def test_its_own_iptables_rules_are_not_taken_for_a_second_firewall(tmp_path, dispatch):
    assert [layer.name for layer in facts.probe(node(tmp_path, dispatch)).filters] == ["firewalld"]


def test_a_chain_of_ours_among_them_is_still_found(tmp_path):
    ours = ":gpu-cluster-peers - [0:0]\n-A gpu-cluster-peers -s 192.0.2.7/32 -j ACCEPT\n"

    assert "iptables" in [layer.name for layer in facts.probe(node(tmp_path, "INPUT_POLICIES", ours)).filters]


def test_the_default_zone_may_be_set_with_spaces(tmp_path):
    assert facts.probe(node(tmp_path, config="# DefaultZone=drop\n DefaultZone = trusted\n")).filters == []


@pytest.mark.parametrize(
    ("priority", "interfaces", "is_blocked"), [(-1, "bond0", True), (0, "bond0", False), (-1, "", False)]
)
def test_an_interface_of_an_earlier_priority_comes_before_a_source(priority, interfaces, is_blocked):
    public = f"public\n  target: default\n  ingress-priority: {priority}\n  interfaces: {interfaces}\n"
    zones = firewalld_zones.parse(f"{public}trusted\n  target: ACCEPT\n  ingress-priority: 0\n  sources: 2001:db8::/64")

    assert bool(firewalld_zones.blocked(zones, "public") & PEER) == is_blocked


@pytest.mark.parametrize(
    ("target", "rules", "is_blocked"),
    [
        ("ACCEPT", [f'priority="5" {SOURCE} drop'], True),
        ("ACCEPT", ['family="ipv6" reject'], True),
        ("ACCEPT", ['family="ipv4" drop'], False),
        ("ACCEPT", [f'{SOURCE} protocol value="tcp" nflog group="1" drop'], True),
        ("ACCEPT", [f'{SOURCE} protocol value="udp" drop'], False),
        ("default", [f'priority="-1" {SOURCE} accept', 'family="ipv6" drop'], False),
        ("default", [f'{SOURCE} log prefix="in" level="info" accept'], False),
        ("default", [f'{SOURCE} accept limit value="1/m"'], True),
    ],
)
def test_rich_rules_decide_by_priority_and_before_the_target(target, rules, is_blocked):
    listed = "".join(f"\trule {rule}\n" for rule in rules)
    zones = firewalld_zones.parse(f"public\n  target: {target}\n  rich rules:\n{listed}")

    assert bool(firewalld_zones.blocked(zones, "public") & PEER) == is_blocked


def test_a_zone_that_accepts_gets_our_rule_ahead_of_a_late_refusal(tmp_path):
    zones = firewalld_zones.parse(f'public\n  target: ACCEPT\n  rich rules:\n\trule priority="5" {SOURCE} drop')
    running = firewalld.Configuration(Host(str(tmp_path)), "runtime", [], zones, {})

    (change,) = running.changes(PEER, ["public"])

    assert list(change.original) == ["firewalld runtime public 2001:db8::7/128"]
