"""cluster_firewall against the real ufw, firewalld, nftables and iptables-persistent."""

import contextlib
import subprocess

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.firewall.firewalld import MOST_RULES
from lab.namespace_hosts import firewalls
from lab.namespace_hosts.firewalls import each, listen, reached_by
from lab.namespace_hosts.lab import CONTROLLER_ADDRESS
from support.runs import PROJECT, mitogen

# What dockerd and kube-proxy leave in iptables, in short.
CONTAINER_RULES = """*filter
:FORWARD DROP [0:0]
:DOCKER - [0:0]
:KUBE-FIREWALL - [0:0]
-I INPUT -j KUBE-FIREWALL
-I FORWARD -i docker0 ! -o docker0 -j ACCEPT
-I FORWARD -o docker0 -j DOCKER
-A DOCKER -d 172.17.0.2/32 -p tcp -m tcp --dport 80 -j ACCEPT
-A KUBE-FIREWALL -m mark --mark 0x8000/0x8000 -j DROP
COMMIT
*nat
:DOCKER - [0:0]
-I POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE
-A DOCKER -i docker0 -j RETURN
COMMIT
"""
SET_UPS = (
    firewalls.set_up_ufw,
    firewalls.set_up_firewalld,
    firewalls.set_up_firewalld_on_iptables,
    firewalls.set_up_nftables,
    firewalls.set_up_iptables,
    firewalls.set_up_legacy_iptables,
)


def start_containers(host):
    host.check_output("printf %%s %s | iptables-restore --noflush", CONTAINER_RULES)


def container_rules(host):
    return sorted(host.check_output("iptables-save | grep -Ei 'docker0|DOCKER |KUBE|^:FORWARD DROP'").splitlines())


def rules(host):
    """The running rules in their order, and every file of the four tools."""
    listing = host.check_output(
        "nft --stateless list table inet site; nft --stateless list table ip second;"
        "nft --stateless list table inet firewalld; iptables-save; ip6tables-save;"
        "find /etc/ufw /etc/firewalld /etc/iptables /etc/nftables.conf -type f -exec md5sum {} + -printf '%m %p\\n';"
        "systemctl is-enabled firewalld; true"
    )
    return [line.split(" [")[0] for line in listing.splitlines() if not line.startswith("#")]


def call(lab, *arguments, **args):
    results = lab.module("cluster_firewall", args, *arguments)
    assert not any(
        result.get("failed") or result.get("unreachable") or "msg" in result for result in results.values()
    ), results
    return {name for name, result in results.items() if result["changed"]}


@contextlib.contextmanager
def open_sessions(lab, hosts):
    """Yields a function that names the hosts whose SSH session, opened here, still answers."""
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        keep_alive = ["-o", "ServerAliveInterval=20"]
        sessions = {}
        for host in hosts:
            ssh, *rest = lab.ssh(host)
            sessions[host.name] = stack.enter_context(subprocess.Popen([ssh, *keep_alive, *rest, "cat"], **pipes))
            stack.callback(sessions[host.name].kill)

        def answering():
            for session in sessions.values():
                print("alive", file=session.stdin, flush=True)
            return {name for name, session in sessions.items() if session.stdout.readline() == "alive\n"}

        assert answering() == sessions.keys()
        yield answering


@pytest.fixture
def site(lab):
    """One node for each kind of firewall, a peer, and a stranger."""
    *nodes, peer, stranger = lab.start_hosts(len(SET_UPS) + 2)
    set_ups = dict(zip(nodes, SET_UPS, strict=True))
    each(lambda host: (listen(host), set_ups[host](host), start_containers(host)), nodes)
    lab.write_inventory(nodes)
    return nodes, peer, stranger


def test_trust_then_disable_then_restore(lab, site):
    nodes, peer, stranger = site
    everyone = {node.name for node in nodes}
    original, containers = each(rules, nodes), each(container_rules, nodes)
    assert reached_by(peer, nodes) == set()

    with open_sessions(lab, nodes) as answering:
        assert call(lab, "--check", peers=[peer.address]) == everyone
        assert each(rules, nodes) == original

        assert call(lab, peers=[peer.address]) == everyone
        assert (reached_by(peer, nodes), reached_by(stranger, nodes), answering()) == (everyone, set(), everyone)
        assert call(lab, peers=[peer.address]) == set()
        assert each(container_rules, nodes) == containers

        assert call(lab, mode="disable") == everyone
        assert (reached_by(peer, nodes), reached_by(stranger, nodes), answering()) == (everyone, everyone, everyone)
        assert call(lab, mode="disable") == set()
        assert each(container_rules, nodes) == containers

        assert call(lab, state="restored") == everyone
        assert (reached_by(peer, nodes), answering()) == (set(), everyone)
    assert each(rules, nodes) == original
    assert not any(node.check_output("find /run /var/lib -name gpu_cluster_readiness") for node in nodes)


def test_our_rules_are_removed_after_the_record_was_lost(lab, site):
    nodes, peer, _stranger = site
    everyone, original = {node.name for node in nodes}, each(rules, nodes)
    call(lab, peers=[peer.address])
    each(lambda host: host.check_output("rm -r /var/lib/gpu_cluster_readiness"), nodes)

    assert call(lab, "--check", state="restored") == reached_by(peer, nodes) == everyone
    played = lab.play(playbook=PROJECT / "cluster_restore.yml")
    assert (played.returncode, reached_by(peer, nodes)) == (0, set()), played.output
    assert each(rules, nodes) == original
    assert not any(node.check_output("find /etc /run /var/lib -name 'gpu?cluster*'") for node in nodes)


def test_peers_accumulate_survive_a_reboot_and_can_be_pruned(lab, site):
    nodes, peer, stranger = site
    everyone = {node.name for node in nodes}
    call(lab, peers=[peer.address])
    call(lab, peers=[stranger.address])
    each(lambda node: node.reboot(), nodes)
    assert (reached_by(peer, nodes), reached_by(stranger, nodes)) == (everyone, everyone)

    assert call(lab, peers=[peer.address], prune=True) == everyone
    assert (reached_by(peer, nodes), reached_by(stranger, nodes)) == (everyone, set())


def test_a_change_that_locks_the_controller_out_undoes_itself(lab, site):
    """The controller gets in only as a peer, and is then pruned."""
    nodes, peer, _stranger = site
    ufw, firewalld, _, nftables, iptables, _ = nodes
    nodes = [ufw, firewalld, nftables, iptables]
    lab.write_inventory(nodes)
    call(lab, peers=[CONTROLLER_ADDRESS])
    ufw.check_output("ufw delete allow 22/tcp")
    firewalld.check_output("firewall-cmd --remove-service=ssh")
    nftables.check_output("nft insert rule inet site incoming index 1 tcp dport 22 ct state new reject")
    iptables.check_output("iptables -D INPUT -p tcp --dport 22 -j ACCEPT")
    before = each(rules, nodes)

    args = {"peers": [peer.address], "prune": True, "confirm_within_s": 5}
    results = lab.module("cluster_firewall", args, "-e", "ansible_ssh_timeout=15")

    for node in nodes:
        assert "could not log in again within 5 s; the node undid the change" in results[node.name]["msg"]
        subprocess.run([*lab.ssh(node), "true"], check=True)
    assert reached_by(peer, nodes) == set()
    after = each(rules, nodes)
    backup = "public.xml.old"  # firewalld's own
    for name in before:
        assert [line for line in after[name] if backup not in line] == [
            line for line in before[name] if backup not in line
        ]


INIT_SCRIPT = """#!/bin/sh
### BEGIN INIT INFO
# Provides: firewalld
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
"""


def test_firewalld_with_a_zone_set_at_run_time_and_an_init_script(lab):
    """NetworkManager puts an interface in its zone that way, and Ubuntu 18.04's package has such a script."""
    node, peer = lab.start_hosts(2)
    listen(node)
    firewalls.set_up_firewalld(node)
    node.check_output("firewall-cmd --zone=work --add-interface=bond0")
    node.write("/etc/init.d/firewalld", INIT_SCRIPT, 0o755)
    lab.write_inventory([node])
    was_reloaded = node.watch_for_a_reload("firewalld")

    call(lab, peers=[peer.address])
    assert reached_by(peer, [node])
    assert peer.address in node.check_output("firewall-cmd --permanent --zone=work --list-rich-rules")

    scattered = [f"198.19.{number // 128}.{number % 128 * 2}" for number in range(MOST_RULES)]
    assert "Name the networks" in lab.module("cluster_firewall", {"peers": scattered})[node.name]["msg"]

    call(lab, mode="disable")
    assert node.run("systemctl is-enabled firewalld").stdout == "disabled\n"
    assert not was_reloaded()


@pytest.fixture
def plain_site(lab):
    """Without firewalld, which takes most of the time: ufw, nftables and iptables, and a peer."""
    *nodes, peer = lab.start_hosts(4)
    set_ups = dict(
        zip(nodes, (firewalls.set_up_ufw, firewalls.set_up_nftables, firewalls.set_up_iptables), strict=True)
    )
    each(lambda host: (listen(host), set_ups[host](host)), nodes)
    lab.write_inventory(nodes)
    return nodes, peer


def test_a_tool_that_cuts_every_connection_is_undone(lab, plain_site):
    """The first load of rules also drops SSH, so the controller does not even hear the module's answer."""
    nodes, peer = plain_site
    ufw, nftables, iptables = nodes
    cut_iptables = "iptables -I INPUT -p tcp --dport 22 -j DROP"
    cut_nftables = "/usr/sbin/nft insert rule inet site incoming tcp dport 22 drop"
    for node, tool, cut in (
        (ufw, "iptables-restore", cut_iptables),
        (iptables, "iptables-restore", cut_iptables),
        (nftables, "nft", cut_nftables),
    ):
        once = f'case "$*" in --wait*|--file*) mkdir /run/cut 2>/dev/null && {cut};; esac'
        node.write(f"/usr/local/sbin/{tool}", f'#!/bin/sh\n{once}\nexec /usr/sbin/{tool} "$@"\n', 0o755)
    before = each(rules, nodes)

    results = lab.module("cluster_firewall", {"peers": [peer.address], "confirm_within_s": 3})

    assert ["the node undid the change" in result["msg"] for result in results.values()] == [True] * 3, results
    assert all(node.file("/run/cut").exists for node in nodes)
    assert each(rules, nodes) == before


def test_under_mitogen_an_open_connection_does_not_confirm_a_change(lab, plain_site, monkeypatch):
    """New connections are refused from the change on, while Mitogen's own ssh lives."""
    (_ufw, _nftables, node), peer = plain_site
    lab.write_inventory([node])
    cut = "iptables -I INPUT -p tcp --dport 22 --syn -j REJECT"
    once = f'case "$*" in --wait*) mkdir /run/cut-again 2>/dev/null && {cut};; esac'
    node.write("/usr/local/sbin/iptables-restore", f'#!/bin/sh\n{once}\nexec /usr/sbin/iptables-restore "$@"\n', 0o755)
    before = rules(node)
    for name, value in mitogen().items():
        monkeypatch.setenv(name, value)

    result = lab.module("cluster_firewall", {"peers": [peer.address], "confirm_within_s": 3})[node.name]

    assert "the node undid the change" in result["msg"], result
    assert rules(node) == before
    assert lab.module("cluster_firewall", {"peers": [peer.address]})[node.name]["changed"]
    assert reached_by(peer, [node]) == {node.name}


def test_ipv6_peers_and_rules_that_the_site_has_saved_over_ours(lab, plain_site):
    (ufw, nftables, iptables), peer = plain_site
    for number, host in enumerate((ufw, nftables, peer), 1):
        host.check_output(f"ip address add 2001:db8::{number}/64 dev bond0 nodad")

    def reached_over_ipv6():
        return [peer.run(f"timeout 3 bash -c '</dev/tcp/2001:db8::{n}/{firewalls.PORT}'").rc == 0 for n in (1, 2)]

    assert reached_over_ipv6() == [False, False]
    call(lab, peers=[peer.address, "2001:db8::3"])
    ufw.check_output("ufw reload")
    nftables.check_output("{ echo flush ruleset; nft list ruleset; } > /etc/nftables.conf; systemctl reload nftables")
    iptables.check_output("netfilter-persistent save; netfilter-persistent reload")
    assert reached_over_ipv6() == [True, True]

    call(lab, state="restored")
    nodes = (ufw, nftables, iptables)
    assert all(node.run("grep -r gpu-cluster-peers /etc").rc == 1 for node in nodes)
    each(lambda node: node.reboot(), nodes)
    assert reached_by(peer, nodes) == set()
