"""What only a run shows of the software: NVLink SHARP, the NCCL of an image or wheel, and their age."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.environment import handover
from lab.simulator import build
from support.ladder import play_collectives, play_framework, play_within_nodes, statuses
from support.runs import inspected, problems

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

PIN = "export NCCL_IB_GID_INDEX='3'"


@pytest.fixture
def cluster_run(tmp_path):
    def make(profile, nodes, *faults, quirks=None, **variables):
        def customize(machine):
            machine.quirks.update(quirks or {}, benchmark_s=0)

        return inspected(build(tmp_path / "c", nodes, profile, True, faults, customize=customize), **variables)

    return make


def found(run, name, check):
    (finding,) = [it for it in run.nodes[name].findings if it.check == check]
    return finding


def failed(run):
    return {(node, check) for node, check, status, _component in problems(run) if status == "fail"}


def test_a_build_for_cuda_before_12_1_is_healthy_without_nvlink_sharp_and_is_told_how_to_get_it(cluster_run):
    run = cluster_run("h100", 1, "1:benchmark_has_old_nccl")
    play_within_nodes(run)
    speed, sharp = (found(run, "node001", f"benchmark.{check}") for check in ("node_collective", "nvlink_sharp"))
    assert (speed.status, sharp.status) == ("pass", "warn")
    assert "derived" in speed.expected and "CUDA 12.1" in sharp.remedy.advice


def test_nodes_that_lost_nvlink_sharp_keep_their_mark_even_as_the_majority(cluster_run):
    run = cluster_run("h100", 3, "1:no_multicast", "2:multicast_bind_fails")
    play_within_nodes(run)
    checks = ("benchmark.node_collective", "benchmark.nvlink_sharp")
    assert failed(run) == {(node, check) for node in ("node001", "node002") for check in checks}
    assert all("at least 440" in found(run, node, checks[0]).expected for node in run.nodes)
    assert {found(run, node, checks[0]).remedy.kind for node in ("node001", "node002")} == {"reset"}


def test_a_failed_bind_that_ends_the_run_asks_for_a_reset_although_the_log_is_in_a_file(cluster_run):
    run = cluster_run("h100", 1, "1:multicast_bind_fails", quirks={"loaded_nccl": "2.21.5+cuda12.4"})
    play_within_nodes(run)
    assert found(run, "node001", "benchmark.node_collective").remedy.kind == "reset"


def test_a_benchmark_with_an_old_nccl_of_its_own_gets_the_gid_pin(cluster_run):
    run = cluster_run("l40s", 2, "all:benchmark_has_old_nccl", readiness_benchmark_profile="quick")
    assert PIN not in handover(list(run.nodes.values()))
    play_within_nodes(run)
    play_collectives(run)
    assert not failed(run)
    assert found(run, "node002", "benchmark.pool_collective").status == "pass"
    assert PIN in handover(list(run.nodes.values()))


def test_a_wheel_with_an_old_nccl_gets_the_pin_and_differs_from_its_pool(cluster_run):
    run = cluster_run("l40s", 2, "2:framework_has_old_nccl", readiness_framework_python="/usr/bin/python3")
    assert [PIN in handover([node]) for node in run.nodes.values()] == [True, True]
    play_framework(run)
    assert [PIN in handover([node]) for node in run.nodes.values()] == [False, True]
    differences = {component for _node, check, _status, component in problems(run) if check == "compare.versions"}
    assert differences == {"pytorch", "CUDA of pytorch", "NCCL of pytorch"}
    statuses(run)
    assert found(run, "node002", "benchmark.health").status == "pass"


def test_a_benchmark_and_a_framework_that_predate_the_gpus_fail_although_they_run(cluster_run):
    faults = ("1:benchmark_has_old_nccl", "1:framework_has_old_nccl")
    run = cluster_run("b200", 1, *faults, readiness_framework_python="/usr/bin/python3")
    play_framework(run)
    too_old = {(status, part) for _node, check, status, part in problems(run) if check == "software.loaded_generation"}
    assert too_old == {("fail", "CUDA of pytorch"), ("fail", "NCCL of pytorch")}
    run.nodes["node001"].stage_findings.clear()
    play_within_nodes(run)
    too_old = {(status, part) for _node, check, status, part in problems(run) if check == "software.loaded_generation"}
    assert too_old == {("fail", "NCCL"), ("warn", "CUDA of NCCL")}


def test_an_old_nccl_tests_on_gpus_with_little_memory_is_held_at_a_size_that_fits(tmp_path):
    def customize(machine):
        machine.quirks.update(nccl_tests="2.13.11", benchmark_s=0)
        for gpu in machine.accelerators:
            gpu.memory_mib = 16384

    run = inspected(build(tmp_path / "c", 1, "a800", True, customize=customize))
    play_within_nodes(run)
    assert found(run, "node001", "benchmark.node_collective").status == "pass"
