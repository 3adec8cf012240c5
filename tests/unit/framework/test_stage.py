"""The role's two stages, with the probe run in process on simulated nodes."""

import copy
import json
from dataclasses import fields

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.framework.runner import ProbeRequest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.framework import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from lab.simulator import build
from support.runs import inspected

TEAM_PYTHON = {"readiness_framework_python": "/usr/bin/python3"}


@pytest.fixture
def run_role(probe, tmp_path):
    def run_on(profile, *faults, nodes=1, edit=None, **variables):
        run = inspected(build(tmp_path / "cluster", nodes, profile, tuned=True, faults=faults), **variables)
        stages.plan(run)
        for node in run.nodes.values():
            args = node.outbox.pop(stages.PROBE.key())["args"]
            result = probe(args["root"], **{it.name: args[it.name] for it in fields(ProbeRequest) if it.name in args})
            node.replies[stages.PROBE.key()] = Reply(json.loads(json.dumps(result)))
            if edit:
                edit(node.replies[stages.PROBE.key()])
        stages.try_toolkit(run)
        stages.judge(run)
        return run

    return run_on


def problems(run):
    return {
        (node.name, finding.check, finding.status, finding.component)
        for node in run.nodes.values()
        for finding in node.stage_findings
        if finding.is_problem
    }


def findings(run, check):
    return [finding for finding in run.nodes["node001"].findings if finding.check == check]


def test_each_bad_device_is_named_and_no_other(run_role):
    faults = ("1:slow_gpu:5", "1:wrong_matmul:2", "2:framework_crash:7", "2:framework_misses_device:3")
    run = run_role("h100", *faults, nodes=2, **TEAM_PYTHON)
    assert problems(run) == {
        ("node001", "framework.matmul_speed", "fail", "GPU5"),
        ("node001", "framework.values", "fail", "GPU2"),
        ("node002", "framework.runs", "fail", "GPU7"),
        ("node002", "framework.devices", "fail", "GPU3"),
    }


def test_a_hang_names_its_device_and_step(run_role):
    def hang(reply):
        reply.result["frameworks"][0]["devices"][6].update(status="hung", step="eigh_float64", reason="no end")

    (finding,) = findings(run_role("dcu", edit=hang), "framework.runs")
    assert (finding.status, finding.component) == ("fail", "DCU6")
    assert "hung at eigh_float64" in finding.observed


def test_devices_that_are_all_slow_alike_fail_by_the_published_figure(run_role):
    run = run_role("h100", *(f"1:slow_gpu:{index}" for index in range(8)))
    assert len(problems(run)) == 8
    assert all("published" in finding.expected for finding in findings(run, "framework.matmul_speed"))


def test_without_a_published_figure_peers_decide_and_the_report_says_so(run_role):
    slow, rest = findings(run_role("dcu", "1:slow_gpu:DCU3"), "framework.matmul_speed")
    assert (slow.status, slow.component, rest.status) == ("fail", "DCU3", "pass")
    assert "no other reference figure is known" in rest.expected


def test_the_sites_own_mark_counts(run_role):
    assert {status for *_, status, _device in problems(run_role("dcu", readiness_matmul_tflops="120"))} == {"fail"}


def test_a_slow_first_call_is_warm_up(run_role):
    run = run_role("dcu", "1:slow_first_call:4")
    assert problems(run) == set()
    assert findings(run, "framework.linear_algebra")[1].observed == "first call 21 s (warm-up), later calls 1.2 s"


def test_later_calls_that_stay_slow_warn(run_role):
    run = run_role(
        "dcu", edit=lambda it: it.result["frameworks"][0]["devices"][4]["eigh_float64"].update(later_call_s=21)
    )
    assert problems(run) == {("node001", "framework.linear_algebra", "warn", "DCU4")}


def test_what_ascend_does_not_offer_does_not_apply_and_a_contradicted_pair_warns(run_role):
    run = run_role("ascend910b", "1:cann_mismatch")
    assert {finding.status for finding in findings(run, "framework.linear_algebra")} == {"not_applicable"}
    assert problems(run) == {("node001", "npu.cann_pairing", "warn", "torch_npu")}


@pytest.mark.parametrize("fault", ["no_framework", "framework_cpu_build"])
def test_a_framework_that_nobody_asked_for_is_no_failure_but_proves_nothing(run_role, fault):
    run = run_role("dcu", f"1:{fault}", "1:wrong_matmul")
    assert problems(run) == {("node001", "framework.verified", "unknown", None)}
    assert run.status(run.nodes["node001"]) == "unproven"


@pytest.mark.parametrize(
    ("faults", "variables", "component"),
    [
        (["1:framework_cpu_build"], TEAM_PYTHON, "pytorch"),
        ([], {"readiness_frameworks": "PyTorch, paddle"}, "paddle"),
        ([], {"readiness_framework_python": "/opt/conda/bin/python"}, None),
    ],
)
def test_what_was_asked_for_must_be_there(run_role, faults, variables, component):
    assert problems(run_role("dcu", *faults, **variables)) == {("node001", "framework.starts", "fail", component)}


def test_a_cpu_build_beside_the_real_framework_is_ignored(run_role):
    def add_tensorflow(reply):
        reply.result["frameworks"][1].update(status="ok", built_for="cpu", device_count=0)

    assert problems(run_role("dcu", edit=add_tensorflow, **TEAM_PYTHON)) == set()


@pytest.mark.parametrize(("variables", "status"), [({}, "warn"), (TEAM_PYTHON, "fail")])
def test_a_crash_on_every_device_blames_the_software(run_role, variables, status):
    run = run_role("dcu", *(f"1:framework_crash:{index}" for index in range(8)), **variables)
    unverified = {("node001", "framework.verified", "unknown", None)} if status == "warn" else set()
    assert problems(run) == {("node001", "framework.runs", status, "pytorch"), *unverified}


@pytest.mark.parametrize("damage", [{"failure": "unreachable", "reason": "closed"}, {"result": {"frameworks": [7]}}])
def test_a_lost_or_garbled_reply_is_unknown(run_role, damage):
    run = run_role("dcu", edit=lambda reply: vars(reply).update(copy.deepcopy(damage)))
    assert problems(run) == {("node001", "framework.starts", "unknown", None)}


@pytest.mark.parametrize(("check_mode", "loaded"), [(True, []), (False, ["node001"])])
def test_no_load_in_check_mode_or_on_a_busy_or_failed_node(tmp_path, check_mode, loaded):
    run = inspected(build(tmp_path / "c", 3, "dcu", tuned=True, faults=["2:busy", "3:dcu_unhealthy"]), check_mode)
    stages.plan(run)
    assert [name for name, node in run.nodes.items() if node.outbox] == loaded
