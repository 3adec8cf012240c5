"""cluster_ready.yml's stages on simulated nodes that have a toolkit."""

from dataclasses import replace

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.framework import stages as framework
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from support.ladder import play_collectives, play_framework, play_within_nodes, statuses
from support.modules import run_module
from support.runs import inspected, problems
from support.toolkits import as_if_built, bare_cluster, equip, tools_of

QUICK = {"readiness_benchmark_profile": "quick"}


def equipped(tmp_path, nodes=2, faults=(), customize=None, variant="auto"):
    cluster = bare_cluster(tmp_path / "cluster", nodes, "h100", faults, customize)
    for each in ("cuda12", "cuda12.8", "cuda13", "cpu"):
        as_if_built(cluster.directory / "cache", each)
    assert not equip(cluster, variant=variant).failed
    return cluster


def findings(node, check):
    return [finding for finding in node.findings if finding.check == check]


def programs(run):
    return {result.program.partition(" with ")[0] for it in run.measurements.values() for result in it.collectives}


def test_without_a_toolkit_every_missing_tool_names_the_playbook(tmp_path):
    run = inspected(bare_cluster(tmp_path / "cluster", 2, faults=["all:no_perftest"]))
    play_framework(run)

    unknown = [finding for finding in run.nodes["node001"].findings if finding.status == "unknown"]
    assert len(unknown) == 3 and all("cluster_tools.yml" in finding.remedy.advice for finding in unknown)


def test_the_sites_benchmarks_and_the_teams_python_come_first(tmp_path):
    run = inspected(equipped(tmp_path, customize=lambda machine: machine.missing_tools.clear()), **QUICK)

    play_framework(run)
    play_collectives(run)

    assert programs(run) == {"all_reduce_perf"}
    assert not any("toolkit" in finding.source for finding in findings(run.nodes["node001"], "framework.values"))


def test_a_named_python_that_is_missing_is_not_replaced(tmp_path):
    run = inspected(equipped(tmp_path, 1), readiness_framework_python="/opt/team/bin/python")

    play_framework(run)

    assert ("node001", "framework.starts", "fail", None) in problems(run)


def test_a_damaged_toolkit_proves_nothing_and_condemns_no_node(tmp_path):
    cluster = equipped(tmp_path, 1)
    (tools_of(cluster) / "current/bin/python").write_text("#!/bin/sh\necho Bus error >&2; exit 135\n")
    run = inspected(cluster, **QUICK)

    play_framework(run)
    play_within_nodes(run)

    assert statuses(run) == ["unproven"]


def test_a_toolkit_that_others_can_replace_is_not_run(tmp_path):
    cluster = equipped(tmp_path, 1)
    tools_of(cluster).parent.chmod(0o777)

    assert inspected(cluster).nodes["node001"].facts.tools.toolkit is None


@pytest.mark.parametrize(("outcome", "status"), [("ok", "unproven"), ("wrong", "not_ready")])
def test_the_toolkit_for_cpus_makes_no_node_ready(tmp_path, outcome, status):
    run = inspected(equipped(tmp_path, 1, variant="cpu"))
    node = run.nodes["node001"]
    framework.plan(run)
    node.replies[framework.PROBE.key()] = Reply(probe(node, framework.PROBE))
    framework.try_toolkit(run)
    assert node.outbox[framework.TOOLKIT_PROBE.key()]["args"]["device_type"] == "cpu"
    # The simulated PyTorch has no CPU. That its result names every accelerator must not count either.
    result = probe(node, framework.TOOLKIT_PROBE, device_type="accelerator")
    result["frameworks"][0]["devices"][0]["matmul"]["status"] = outcome
    node.replies[framework.TOOLKIT_PROBE.key()] = Reply(result)

    framework.judge(run)

    assert [it.status for it in findings(node, "framework.on_cpu")] == ["pass" if outcome == "ok" else "fail"]
    assert "pass" not in [it.status for it in findings(node, "framework.verified")]
    assert ("node001", "benchmark.tools", "unknown", "accelerators") in problems(run) and statuses(run) == [status]


def probe(node, call, **changed):
    arguments = {name: value for name, value in node.outbox.pop(call.key())["args"].items() if value is not None}
    return run_module("framework_probe", **{**arguments, **changed})


@pytest.mark.parametrize(("tags", "is_unknown"), [(["all"], True), (["benchmark"], True), (["collective"], False)])
def test_collectives_between_cpus_make_no_node_ready_even_if_asked_for(tmp_path, tags, is_unknown):
    run = inspected(bare_cluster(tmp_path / "cluster"), readiness_launcher="torch", readiness_torch_device_type="cpu")
    run.tags = tags

    judge_facts(run)

    assert (("node001", "benchmark.tools", "unknown", "accelerators") in problems(run)) == is_unknown


def test_a_node_with_the_toolkit_for_cpus_does_not_set_the_sizes_of_its_pool(tmp_path):
    cluster = equipped(tmp_path)
    equip(replace(cluster, roots={"node001": cluster.roots["node001"]}), variant="cpu")
    run = inspected(cluster, **QUICK)

    play_within_nodes(run)

    statuses = [[it.status for it in findings(node, "benchmark.node_collective")] for node in run.nodes.values()]
    assert statuses == [[], ["pass"]]
