"""Whom a rule set turns away."""

import ipaddress
import json
import random

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall import (
    firewalld_zones,
    iptables_rules,
    nftables_rules,
    verdicts,
)
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall.addresses import (
    EVERYBODY,
    IPV4,
    NOBODY,
    Addresses,
)
from support.corpus import CORPUS, needs_corpus

PEER = Addresses.of(["192.0.2.7"])


def test_address_sets_agree_with_plain_sets():
    chance = random.Random(1)

    def spelled_out(addresses):
        return {str(address) for network in addresses.networks() for address in ipaddress.ip_network(network)}

    for _ in range(200):
        pool = [f"{prefix}{number}" for prefix in ("0.0.0.", "255.255.255.25", "::") for number in range(1, 6)]
        one, other = (set(chance.sample(pool, chance.randrange(len(pool)))) for _ in range(2))
        first, second = Addresses.of(one), Addresses.of(other)
        assert spelled_out(first | second) == one | other
        assert spelled_out(first & second) == one & other
        assert spelled_out(first - second) == one - other


@pytest.mark.parametrize(
    ("policy", "rules", "is_blocked"),
    [
        ("ACCEPT", [], False),
        ("DROP", [], True),
        ("DROP", ["INPUT -s 192.0.2.0/24 -j ACCEPT"], False),
        ("DROP", ["INPUT -m iprange --src-range 192.0.2.5-192.0.2.9 -j ACCEPT"], False),
        ("DROP", ["INPUT ! -s 192.0.2.0/24 -j ACCEPT"], True),
        ("DROP", ["INPUT -s 192.0.2.7/32 -j DROP", "INPUT -j ACCEPT"], True),
        ("DROP", ["INPUT -s 192.0.2.7/32 -p tcp -m tcp --dport 22 -j ACCEPT"], True),
        ("DROP", ["INPUT -s 192.0.2.7/32 -p udp -j ACCEPT"], True),
        ("DROP", ["INPUT -p tcp -m tcp --dport 1024:65535 -j ACCEPT"], False),
        ("DROP", ["INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT"], True),
        ("DROP", ["INPUT -i eth1 -j ACCEPT"], True),
        ("DROP", ['INPUT -m comment --comment "-j ACCEPT" -j LOG --log-prefix "-j ACCEPT "'], True),
        ("DROP", ["INPUT -j site", "site -s 192.0.2.7/32 -j RETURN", "site -j ACCEPT"], True),
        ("DROP", ["INPUT -g site", "INPUT -j ACCEPT"], True),
        ("DROP", ["INPUT -j site", "INPUT -j ACCEPT"], False),
        ("ACCEPT", ["INPUT -j REJECT --reject-with icmp-host-prohibited"], True),
        ("ACCEPT", ["INPUT -m set ! --match-set friends src -j DROP"], True),
        ("ACCEPT", ["INPUT -p tcp -m tcp --tcp-flags FIN,SYN,RST,ACK SYN -j DROP"], True),
        ("ACCEPT", ["INPUT -p tcp -m tcp ! --dport 22 -j DROP"], True),
        ("ACCEPT", ["INPUT -p tcp -m tcp ! --tcp-flags FIN,SYN,RST,ACK SYN -m state --state NEW -j DROP"], False),
        ("ACCEPT", ["INPUT -p tcp -m multiport --dports 111,3306 -j DROP"], False),
        ("ACCEPT", ["INPUT -p tcp -m multiport --dports 22 -j site", "site -s 192.0.2.7/32 -j REJECT"], False),
        ("ACCEPT", ["INPUT -j KUBE-FIREWALL", "KUBE-FIREWALL -m mark --mark 0x8000/0x8000 -j DROP"], False),
        ("ACCEPT", ["INPUT -d 127.0.0.0/8 ! -i lo -j REJECT"], False),
        ("ACCEPT", ["INPUT -i docker0 -j DROP"], False),
        ("ACCEPT", ["FORWARD -j DROP"], False),
    ],
)
def test_iptables(policy, rules, is_blocked):
    chains = [f":INPUT {policy} [0:0]", ":FORWARD DROP [0:0]", ":site - [0:0]", ":KUBE-FIREWALL - [0:0]"]
    text = "\n".join(["*filter", *chains, *(f"-A {rule}" for rule in rules), "COMMIT"])
    assert verdicts.blocked(iptables_rules.parse(text), "INPUT", PEER) == (PEER if is_blocked else NOBODY)


@pytest.mark.parametrize(
    ("policy", "rule", "is_stopped"),
    [
        ("DROP", "-p tcp -m tcp --dport 443 -j ACCEPT", True),
        ("DROP", "-d 192.0.2.0/24 -j ACCEPT", False),
        ("ACCEPT", "-m owner --uid-owner 33 -j REJECT", False),
    ],
)
def test_outgoing_connections_count_as_stopped_only_beyond_doubt(policy, rule, is_stopped):
    chains = iptables_rules.parse(f"*filter\n:OUTPUT {policy} [0:0]\n-A OUTPUT {rule}\nCOMMIT")
    assert verdicts.stopped_outgoing(chains, "OUTPUT", IPV4) == ({4} if is_stopped else set())


def match(left, right, op="=="):
    return {"match": {"op": op, "left": left, "right": right}}


def field(protocol, name):
    return {"payload": {"protocol": protocol, "field": name}}


ACCEPT, DROP, STATE = {"accept": None}, {"drop": None}, {"ct": {"key": "state"}}


@pytest.mark.parametrize(
    ("policy", "rule", "is_blocked"),
    [
        ("drop", [match(field("ip", "saddr"), "@friends"), {"counter": {}}, ACCEPT], False),
        ("drop", [match(field("ip", "saddr"), {"range": ["192.0.2.1", "192.0.2.6"]}), ACCEPT], True),
        ("drop", [match(field("ip6", "saddr"), "::1", "!="), ACCEPT], True),
        ("drop", [match(field("udp", "dport"), {"range": [1, 65535]}), ACCEPT], True),
        ("drop", [match(field("tcp", "dport"), 1023, ">"), ACCEPT], False),
        ("drop", [{"limit": {"rate": 1}}, ACCEPT], True),
        ("drop", [{"vmap": {"key": STATE, "data": {"set": [["new", ACCEPT], ["invalid", DROP]]}}}], False),
        ("accept", [match(field("ip", "saddr"), "@friends", "!="), DROP], False),
        ("accept", [match(STATE, "invalid", "in"), DROP], False),
        ("accept", [match(field("tcp", "dport"), {"set": [22, 111]}), DROP], False),
        ("accept", [match({"meta": {"key": "iifname"}}, "eth0"), {"reject": None}], True),
    ],
)
def test_nftables(policy, rule, is_blocked):
    listed = [
        {"set": {"name": "friends", "elem": [{"prefix": {"addr": "192.0.2.0", "len": 24}}]}},
        {"chain": {"name": "in", "policy": policy}},
        {"rule": {"chain": "in", "expr": rule}},
    ]
    chains = nftables_rules.parse(json.dumps({"nftables": listed}))
    assert verdicts.blocked(chains, "in", PEER) == (PEER if is_blocked else NOBODY)


@pytest.mark.parametrize(
    ("more_zones", "default", "is_blocked"),
    [
        ("", "public", False),
        ("work\n  target: default\n  sources: 192.0.2.0/24", "public", False),
        ("internal\n  target: default\n  sources: 192.0.2.0/24 ipset:x", "public", True),
        (
            "internal\n  target: DROP\n  sources: 192.0.2.0/24\n  rich rules:\n"
            '\trule family="ipv4" source address="192.0.2.7/32" accept',
            "public",
            False,
        ),
        ("work\n  target: default\n  ingress-priority: -1\n  sources: 192.0.2.0/24", "public", True),
    ],
)
def test_firewalld_puts_a_sender_in_the_first_zone_that_names_it(more_zones, default, is_blocked):
    text = f"public (active)\n  target: default\ntrusted\n  target: ACCEPT\n  sources: 192.0.2.7\n{more_zones}"
    assert firewalld_zones.blocked(firewalld_zones.parse(text), default) & PEER == (PEER if is_blocked else NOBODY)


@pytest.mark.parametrize(
    ("rule", "is_blocked"),
    [
        ('family="ipv4" source address="192.0.2.0/24" drop', True),
        ('family="ipv4" source NOT address="198.51.100.0/24" reject type="icmp-host-prohibited"', True),
        ('priority="-5" family="ipv4" source address="192.0.2.7" log prefix="x" level="info" reject', True),
        ('priority="5" family="ipv4" source address="192.0.2.7" drop', False),
        ('family="ipv6" source NOT address="2001:db8::/32" drop', False),
        ('family="ipv4" source address="192.0.2.7" service name="ssh" reject', False),
    ],
)
def test_a_rich_rule_that_refuses_comes_before_ours(rule, is_blocked):
    text = f"public\n  target: default\n  rich rules:\n\t{firewalld_zones.accept_rule('192.0.2.7/32')}\n\trule {rule}"
    assert firewalld_zones.blocked(firewalld_zones.parse(text), "public") & PEER == (PEER if is_blocked else NOBODY)


@pytest.mark.parametrize(("interface", "expected"), [("docker0", NOBODY), ("bond0", EVERYBODY)])
def test_a_trusted_default_zone_does_not_cover_an_interface_in_another(interface, expected):
    text = f"public\n  target: default\n  interfaces: {interface}\ntrusted\n  target: ACCEPT\n"
    assert firewalld_zones.blocked(firewalld_zones.parse(text), "trusted") == expected


@pytest.mark.parametrize("parse", [iptables_rules.parse, nftables_rules.parse, firewalld_zones.parse])
@pytest.mark.parametrize(
    "text", ["Segmentation fault", "*filter\n:INPUT DROP [0:0]\n", '{"nftables": [{"chain"', "[1]"]
)
def test_damaged_output_is_an_error(parse, text):
    with pytest.raises(ParseError):
        parse(text)


@needs_corpus
def test_captures_of_ufw_and_firewalld_turn_everybody_away():
    ufw = iptables_rules.parse((CORPUS / "lab/ufw_iptables_save.txt").read_text())
    assert (verdicts.blocked(ufw, "INPUT", IPV4), verdicts.blocked(ufw, "OUTPUT", IPV4)) == (IPV4, NOBODY)
    table = nftables_rules.parse((CORPUS / "lab/firewalld_nft_ruleset.txt").read_text())
    assert verdicts.blocked(table, "filter_INPUT", EVERYBODY) == EVERYBODY
    zones = firewalld_zones.parse((CORPUS / "lab/firewalld_start.txt").read_text())
    assert firewalld_zones.blocked(zones, "public") == EVERYBODY
