"""The ladder with PyTorch's ranks alone, on simulated GPUs."""

import pytest
from lab.simulator import build
from support.ladder import benchmark_problems, play_collectives, play_framework, play_ladder, statuses
from support.runs import inspected, problems
from support.toolkits import as_if_built, bare_cluster, equip


@pytest.mark.parametrize(
    ("fault", "check"),
    [("socket_fallback", "transport"), ("wrong_values", "wrong_values"), ("slow_rail", "pair_collective")],
)
def test_the_node_at_fault_is_named_without_nccl_tests(tmp_path, fault, check):
    run = inspected(build(tmp_path, 4, "h100", True, [f"2:{fault}"]), readiness_launcher="torch")
    run.forks = 1  # The calls are made one after another here, so none may wait for the others.

    play_collectives(run)

    failed = {(node, name) for node, name, status, _part in benchmark_problems(run) if status == "fail"}
    assert failed == {("node002", check)}


def test_the_toolkit_takes_bare_nodes_to_ready_and_names_a_slow_gpu(tmp_path):
    cluster = bare_cluster(tmp_path, 3, "h100", ["3:slow_gpu:2"])
    as_if_built(tmp_path / "cache", "cuda13")
    assert not equip(cluster).failed
    run = inspected(cluster, readiness_benchmark_profile="quick")
    run.forks = 1

    play_framework(run)
    play_ladder(run)

    assert statuses(run) == ["ready", "ready", "not_ready"], problems(run)
    assert ("node003", "framework.matmul_speed", "fail", "GPU2") in problems(run)
    (pool,) = run.measurements.values()
    assert pool.collectives[0].program == "torch.distributed in the toolkit cuda13 with PyTorch 2.11.0"
