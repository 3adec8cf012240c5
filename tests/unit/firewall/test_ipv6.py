"""A management network with IPv6 alone."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall import facts as firewall
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure import stages
from support.fleets import facts, finding, fleet, interface
from support.launch import plant_tool

UFW6 = {"name": "ufw (IPv6)", "tool": "ufw", "peers": "", "others": "0.0.0.0/0", "is_lasting": True}


def on_ipv6(*addresses, **firewall_facts):
    node = facts()
    interface(node, fleet(node).nodes["node1"].networks.management.interface)["addresses"] = list(addresses)
    node["firewall"].update(firewall_facts)
    return node


def test_every_address_that_a_peer_may_connect_from_is_admitted():
    first = on_ipv6("2001:db8::1/64", "2001:db8::aa:ff:fe00:1/64", filters=[UFW6])
    run = fleet(first, on_ipv6("2001:db8::4/64", filters=[UFW6]))
    run.tags = ["cluster_firewall"]

    stages.plan(run)

    peers = run.nodes["node2"].outbox["cluster_firewall"]["args"]["peers"].split(",")
    assert [it for it in peers if ":" in it] == ["2001:db8::1/128", "2001:db8::4/128", "2001:db8::aa:ff:fe00:1/128"]


@pytest.mark.parametrize(("address", "status"), [("2001:db8::1/64", "warn"), ("198.18.0.11/21", "pass")])
def test_dropped_outgoing_ipv6_warns_only_where_it_is_used(address, status):
    node = on_ipv6(address, outgoing_ipv6_filters=["ip6tables"])

    assert finding(fleet(node), "node1", "firewall.outgoing").status == status


def test_ip6tables_is_read_for_both_directions(tmp_path):
    plant_tool(tmp_path, "ip6tables-save", "echo '*filter\n:INPUT DROP [0:0]\n:OUTPUT DROP [0:0]\nCOMMIT'")

    found = firewall.probe(Host(str(tmp_path)))

    assert [(it.name, it.others) for it in found.filters] == [("ip6tables", "0.0.0.0/0")]
    assert (found.outgoing_filters, found.outgoing_ipv6_filters) == ([], ["ip6tables"])


def test_ipv6_rules_that_no_tool_can_list_are_not_taken_for_none(tmp_path):
    (tmp_path / "proc/net").mkdir(parents=True)
    (tmp_path / "proc/net/ip6_tables_names").write_text("filter\n")

    assert [problem.source for problem in firewall.probe(Host(str(tmp_path))).problems] == ["ip6tables-save"]
