"""The whole ladder on the profiles whose rails are bonds or planes, with the real modules and the stand-in tools."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.environment import (
    node_environment,
)
from lab.simulator import build
from support.fleets import facts, fleet
from support.ladder import play_framework, play_ladder, statuses
from support.runs import inspected, problems

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.mark.parametrize(("profile", "rail"), [("roce-bond", "mlx5_bond_1"), ("roce-planes", "roce_r1:6")])
def test_a_slow_rail_fails_exactly_its_node(tmp_path, profile, rail):
    cluster = build(tmp_path / "cluster", 3, profile, True, [f"2:slow_rail:{rail}"])
    run = inspected(cluster)
    play_framework(run)
    play_ladder(run)
    assert statuses(run) == ["ready", "not_ready", "ready"]
    assert problems(run) == {("node002", "benchmark.rail_bandwidth", "fail", rail)}


@pytest.mark.parametrize(
    ("faults", "site", "expected"),
    [((), {}, "4"), ((), {"NCCL_IB_QPS_PER_CONNECTION": 8}, "8"), (("active_backup",), {}, None)],
)
def test_nccl_gets_enough_queue_pairs_to_fill_a_bond(faults, site, expected):
    node = fleet(facts("roce-bond", *faults), readiness_nccl_env=site).nodes["node1"]
    assert node_environment(node).get("NCCL_IB_QPS_PER_CONNECTION") == expected
