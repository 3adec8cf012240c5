"""The ping before the RDMA test: its stage, its module and the stand-ins, in this process."""

import copy
from unittest import mock

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks import ping as _ping
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.registry import OWN_PORTS
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.rdma import ping
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from lab.simulator import build
from support.fleets import booted, facts, fleet, interface
from support.modules import run_module
from support.runs import inspected, judged, problems

CHECK = "benchmark.rail_ping"


def is_sent(run):
    ping.plan(run)
    return any(node.outbox for node in run.nodes.values())


def pinged(run):
    if is_sent(run):
        for node in (node for node in run.nodes.values() if ping.PING.key() in node.outbox):
            node.replies[ping.PING.key()] = Reply(
                run_module("internal_ping", **node.outbox.pop(ping.PING.key())["args"])
            )
        ping.judge(run)
    return run


def fleet_for_load(profile):
    return judged({"a": booted(facts(profile), 1), "b": booted(facts(profile), 2)})


def on_paper(size, state_of, borrowed=(), mtu=4200):
    """A RoCE pool in which `state_of(sender, peer)`, by node number, decides each ping over mlx5_0."""
    nodes, template = {}, facts("l40s")
    names = [port["interfaces"][0] for port in template["rdma"]["ports"]]
    for number in range(1, size + 1):
        nodes[f"node{number}"] = node = booted(copy.deepcopy(template), number)
        for lane, name in enumerate(names):
            interface(node, name).update(addresses=[f"198.19.{lane}.{number}/24"], mtu=mtu)
    run = judged(nodes)
    run.borrowed = {name: run.nodes[name] for name in borrowed}
    ping.plan(run)
    for number, node in enumerate(run.nodes.values(), 1):
        if ping.PING.key() in node.outbox:
            states = [
                state_of(number, int(it["peer"].rpartition(".")[2])) if it["device"] == "mlx5_0" else "answered"
                for it in node.outbox[ping.PING.key()]["args"]["pings"]
            ]
            node.replies[ping.PING.key()] = Reply(
                {"outcomes": [{"state": state, "command": "ping"} for state in states]}
            )
    ping.judge(run)
    return run


def found(run, name):
    return [finding for finding in run.nodes[name].findings if finding.check == CHECK]


def test_a_switch_port_with_a_small_mtu_is_named_and_filtered_icmp_is_no_fault(tmp_path):
    run = pinged(inspected(build(tmp_path / "cluster", 4, "l40s", True, ["2:switch_mtu:mlx5_1", "4:drops_icmp"])))

    assert problems(run) == {("node002", CHECK, "fail", "mlx5_1")}
    failure, rest = found(run, "node002")
    assert "this rail's switch port" in failure.remedy.advice
    assert "-M do -s 4132" in failure.source
    assert rest.observed == "answers on mlx5_[0,2-3]"


def test_an_npu_port_that_reaches_no_peer_is_named(tmp_path):
    run = inspected(build(tmp_path / "cluster", 3, "ascend910b", True, ["3:npu_wrong_vlan:NPU6"]))
    assert problems(run) == set()

    assert problems(pinged(run)) == {("node003", CHECK, "fail", "NPU6")}


def test_a_path_between_two_working_ends_names_both():
    run = on_paper(6, lambda *ends: "only_small" if set(ends) == {1, 4} else "answered")

    assert problems(run) == {("node1", CHECK, "fail", "mlx5_0"), ("node4", CHECK, "fail", "mlx5_0")}
    assert "on the path to node4" in found(run, "node1")[0].remedy.advice


def test_a_whole_leaf_with_a_small_mtu_spares_the_other_leaf():
    run = on_paper(8, lambda *ends: "only_small" if min(ends) <= 3 else "answered")

    assert problems(run) == {(f"node{number}", CHECK, "fail", "mlx5_0") for number in (1, 2, 3)}


def test_a_borrowed_partner_sends_nothing_and_is_not_blamed():
    run = on_paper(2, lambda *_ends: "only_small", borrowed=["node2"])

    assert problems(run) == {("node1", CHECK, "fail", "mlx5_0")}
    assert not run.nodes["node2"].outbox


def test_a_rail_that_never_answers_is_not_tested_and_does_not_pass():
    run = on_paper(2, lambda *_ends: "silent")

    assert [finding.observed for finding in found(run, "node1")] == ["answers on mlx5_[1-3]"]
    assert "mlx5_0" in run.nodes["node1"].not_tested["full-size ping"]


@pytest.mark.parametrize(("mtu", "payload"), [(9000, 4132), (4192, 4132), (4191, 2084), (1500, 1060)])
def test_the_packet_is_as_large_as_the_largest_of_roce(mtu, payload):
    run = on_paper(2, lambda *_ends: "answered", mtu=mtu)

    assert {it["payload_bytes"] for it in run.nodes["node1"].outbox[ping.PING.key()]["args"]["pings"]} == {payload}


def test_a_node_sends_two_pings_a_rail_whatever_the_size_of_its_pool():
    run = on_paper(9, lambda *_ends: "answered")

    assert {len(node.outbox[ping.PING.key()]["args"]["pings"]) for node in run.nodes.values()} == {2 * 4}


def test_nothing_is_sent_under_check_on_infiniband_or_by_a_lone_node():
    runs = fleet(facts("l40s"), facts("l40s")), fleet_for_load("h100"), judged({"a": facts("l40s")})

    assert not any(is_sent(run) for run in runs)


@pytest.mark.parametrize(("profile", "statuses"), [("l40s", set()), ("ascend910b", {"unknown"})])
def test_a_module_that_fails_never_passes(profile, statuses):
    run = fleet_for_load(profile)
    for node in run.nodes.values():
        node.inspection_findings = []  # the two copies share their addresses
    ping.plan(run)
    run.nodes["a"].replies[ping.PING.key()] = Reply(failure="failed", reason="no space left")
    run.nodes["b"].replies[ping.PING.key()] = Reply({"outcomes": [7]})
    ping.judge(run)

    assert {finding.status for finding in found(run, "a")} == statuses


@pytest.mark.parametrize(
    ("script", "state"),
    [("exec /bin/sleep 30", "silent"), ("echo 'Command execute failed!'; exit 22", "not_sent"), ("true", "not_sent")],
)
def test_hccn_tool_without_a_summary(tmp_path, script, state):
    tool = tmp_path / "usr/bin/hccn_tool"
    tool.parent.mkdir(parents=True)
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    with mock.patch.object(_ping, "TIMEOUT_S", 0.2 if state == "silent" else 60):
        (outcome,) = _ping.from_own_ports(
            Host(str(tmp_path)), OWN_PORTS["hccn_tool"], [_ping.Ping("NPU0", "198.18.0.1")]
        )

    assert outcome.state == state


@pytest.mark.parametrize(
    ("summary", "received"),
    [
        ("3 packets transmitted, 3 received, 0% packet loss, time 408ms", 3),
        ("3 packets transmitted, 0 received, +3 errors, 100% packet loss, time 410ms", 0),
        ("3 packets transmitted, 2 received, 33.33% packet loss", 2),
    ],
)
def test_the_summaries_of_both_tools(summary, received):
    assert _ping.parse_received(f"PING\r\n{summary}\r\n") == received
    with pytest.raises(ParseError):
        _ping.parse_received(summary[:26])
