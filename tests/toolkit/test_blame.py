"""The ladder of collectives with PyTorch's ranks alone, on simulated GPUs."""

import pytest
from lab.simulator import build
from support.ladder import benchmark_problems, play_collectives
from support.runs import inspected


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
