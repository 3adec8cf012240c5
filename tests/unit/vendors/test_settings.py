"""NUMA balancing and the performance level on a simulated DCU node."""

import subprocess

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.errors import BusyError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard.guard import Guard
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings import flow
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.numa_balancing import NumaBalancing
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._settings.performance_level import PerformanceLevel
from lab.simulator import build
from support.runs import inspected

BALANCING = "/proc/sys/kernel/numa_balancing"


def state(cluster):
    node = cluster.node("node001")
    return node.read(BALANCING).strip(), [card.level for card in node.machine.accelerators]


def guard_of(cluster):
    return Guard(Host(str(cluster.roots["node001"])))


def apply_both(cluster, check_mode=False):
    settings = (NumaBalancing(), PerformanceLevel("high"))
    return [flow.apply(it, guard_of(cluster), check_mode, False).as_result()["changed"] for it in settings]


def test_preview_change_repeat_boot_and_restore(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "dcu", faults=["1:dcu_low_level:2"])
    delivered, files = state(cluster), cluster.snapshot()
    assert (apply_both(cluster, check_mode=True), cluster.snapshot()) == ([True, True], files)

    assert (apply_both(cluster), state(cluster)) == ([True, True], ("0", ["high"] * 8))
    assert apply_both(cluster) == [False, False]

    node = cluster.node("node001")
    node.write(BALANCING, "1\n")
    with node.changing() as machine:
        for card in machine.accelerators:
            card.level = "auto"
    for script in sorted(cluster.roots["node001"].glob("var/lib/gpu_cluster_readiness/**/*.sh")):
        subprocess.run(["/bin/sh", script], check=True, capture_output=True)
    assert state(cluster) == ("0", ["high"] * 8)

    for setting in (PerformanceLevel("high"), NumaBalancing()):
        flow.restore(setting, guard_of(cluster), False)
    assert state(cluster) == delivered == ("1", ["auto", "auto", "low", *["auto"] * 5])


def test_a_node_in_use_is_not_changed(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "dcu", faults=["1:busy"])
    with pytest.raises(BusyError, match="python3"):
        apply_both(cluster)
    assert state(cluster) == ("1", ["auto"] * 8)


@pytest.mark.parametrize(
    ("profile", "variables", "pending"),
    [
        ("dcu", {}, ["numa_balancing"]),
        ("dcu", {"readiness_dcu_performance_level": "high"}, ["numa_balancing", "dcu_performance_level"]),
        ("a800", {"readiness_dcu_performance_level": "high"}, []),
    ],
)
def test_only_dcu_nodes_and_only_what_was_asked_for(tmp_path, profile, variables, pending):
    run = inspected(build(tmp_path / "cluster", 1, profile, tuned=True, faults=["1:numa_balancing"]), **variables)
    assert [change.setting for change in run.nodes["node001"].pending_changes] == pending
