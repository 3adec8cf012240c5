"""Thresholds, waivers and custom checks."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._recheck.waiver_review import review
from support.fleets import among_healthy, facts, finding, fleet
from support.runs import problems

DOWN = ("h100", "rail_down:mlx5_3")
WAIVER = {"check": "rdma.port_state", "reason": "cable ordered"}


def waived(**waiver):
    run = among_healthy(facts(*DOWN), readiness_waivers=[{**WAIVER, **waiver}])
    review(run)
    return run


def stale(run):
    return {
        (node.name, it.observed) for node in run.nodes.values() for it in node.findings if it.check == "waiver.stale"
    }


@pytest.mark.parametrize(
    "scope", [{}, {"nodes": "node[1-2]"}, {"nodes": ["NODE*"], "component": "MLX5_3"}, {"expires": "2999-1-31"}]
)
def test_waived_finding_keeps_its_status_but_does_not_count(scope):
    run = waived(**scope)
    found = finding(run, "node2", "rdma.port_state")

    assert (found.status, found.waiver.reason) == ("fail", "cable ordered")
    assert run.status(run.nodes["node2"]) == "audited"
    assert stale(run) == set()


@pytest.mark.parametrize(
    ("scope", "node", "state"),
    [
        ({"nodes": "node1"}, "node1", "matches no finding"),
        ({"nodes": "node2", "component": "mlx5_4"}, "node2", "matches no finding"),
        ({"expires": "2020-01-31"}, "node2", "expired on 2020-01-31"),
        ({"nodes": "nod2"}, "node1", "names no node of the inventory: nod2"),
    ],
)
def test_waiver_that_does_not_apply_warns(scope, node, state):
    run = waived(**scope)

    assert run.status(run.nodes["node2"]) == "not_ready"
    assert stale(run) == {(node, f"the waiver of rdma.port_state {state}")}


def test_waiver_is_not_called_unused_when_its_nodes_were_left_out():
    run = fleet(facts(), readiness_waivers=[WAIVER])
    run.not_selected = ["node2"]
    review(run)

    assert stale(run) == set()


def test_threshold_is_the_sites_own():
    assert len(problems(fleet(facts(), readiness_thresholds={"temperature_c": "5"}))) == 8


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ({"query": "length(gpu.devices) == `8`"}, "pass"),
        ({"query": "length(gpu.devices)", "expected": "8"}, "pass"),
        ({"query": "host.is_virtual_machine", "expected": "False"}, "pass"),
        ({"query": "length(gpu.devices) > `8`"}, "fail"),
        ({"query": "host.numa_balancing", "expected": False}, "fail"),
        ({"query": "gpu.vendor", "expected": "other", "severity": "Warn"}, "warn"),
        ({"query": "gpu.no_such_fact"}, "unknown"),
        ({"query": "length(cpu.count)"}, "unknown"),
    ],
)
def test_custom_check(entry, status):
    run = fleet(facts(), readiness_custom_checks=[{"name": "Our rule", **entry}])

    assert finding(run, "node1", "custom.our_rule").status == status


def test_custom_check_can_be_waived():
    run = fleet(
        facts(),
        readiness_custom_checks=[{"name": "never", "query": "`false`"}],
        readiness_waivers=[{"check": "custom.never", "reason": "known"}],
    )

    assert not run.nodes["node1"].has_failed
    assert finding(run, "node1", "custom.never").status == "fail"
