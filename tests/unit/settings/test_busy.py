"""Nodes that are in use, and two runs at once."""

import json
import subprocess

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard import lock
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard.guard import OWN_LOAD_VARIABLE, Guard
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._engine import leases
from support.runs import inspected
from support.settings import call, configure, module_calls, restore, small_cluster

LOCK = "run/gpu_cluster_readiness/lock.json"
JOB = {"id": "4711", "user": "alice", "name": "train"}


def start_process(cluster, name, node="node001", pid=777):
    with cluster.node(node).changing() as machine:
        machine.accelerators[0].processes.append({"pid": pid, "name": name, "memory_mib": 100})


def plant(root, path, content):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(content)


def test_a_module_does_not_change_a_node_that_is_in_use(cluster, root):
    start_process(cluster, "/usr/bin/python3")
    before = cluster.snapshot()
    result = call("cpu_governor", root)
    assert (result["failed"], result["busy"]) == (True, "accelerators are in use by python3 (pid 777)")
    assert cluster.snapshot() == before
    assert call("cpu_governor", root, ignore_busy=True)["changed"]
    assert call("cpu_governor", root, state="restored")["busy"]
    assert restore(cluster).startswith("NOT RESTORED: 1 of 1 nodes\n  node001: busy")


def test_a_node_whose_tool_cannot_say_is_not_changed(tmp_path):
    root = small_cluster(tmp_path, faults=["1:smi_hang"]).roots["node001"]
    assert "cannot tell" in call("cpu_governor", root, probe_timeout=1)["busy"]


def test_resident_daemons_do_not_make_a_node_busy(cluster):
    start_process(cluster, "/usr/bin/nv-hostengine")
    start_process(cluster, "site-monitor", pid=778)
    assert inspected(cluster).nodes["node001"].busy.reason == "accelerators are in use by site-monitor (pid 778)"
    run = configure(cluster, tags=["memlock"], readiness_resident_processes=["site-*"])
    assert (run.nodes["node001"].busy, len(run.nodes["node001"].changes)) == (None, 1)


def test_a_job_that_lands_on_the_canary_makes_it_busy_and_another_node_the_canary(tmp_path):
    cluster = small_cluster(tmp_path, 3)

    def land(node, _step):
        if node == "node001":
            start_process(cluster, "python3")

    run = configure(cluster, tags=["cpu_governor", "memlock"], before_call=land)
    changed = [name for name, step in module_calls(run) if step in ("cpu_governor", "memlock")]
    assert changed == ["node001"] * 2 + ["node002"] * 2 + ["node003"] * 2
    assert [(bool(node.busy), len(node.changes)) for node in run.nodes.values()] == [(True, 0), (False, 2), (False, 2)]


@pytest.mark.parametrize(
    ("quirks", "own_job", "may_change", "may_load"),
    [
        ({"slurm_state": "IDLE"}, None, True, False),
        ({"slurm_state": "IDLE+DRAIN"}, None, True, True),
        ({"slurm_state": "IDLE+MAINTENANCE+RESERVED"}, None, True, True),
        ({"slurm_state": "ALLOCATED+DRAIN", "slurm_jobs": [JOB]}, None, False, False),
        ({"slurm_state": "ALLOCATED", "slurm_jobs": [JOB]}, "4711", True, True),
        ({"slurm_state": "MIXED", "slurm_jobs": [JOB, {**JOB, "id": "4712"}]}, "4711", False, False),
        ({"slurmctld_down": True}, None, False, False),
    ],
)
def test_the_node_and_the_controller_agree_about_slurm(tmp_path, monkeypatch, quirks, own_job, may_change, may_load):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    cluster = small_cluster(tmp_path, profile="h100", **quirks)
    root = cluster.roots["node001"]
    assert ("busy" not in call("memlock", root, slurm_job_id=own_job)) == may_change
    assert (Guard(Host(str(root)), slurm_job_id=own_job).before_load() is None) == may_load
    assert Guard(Host(str(root)), ignore_busy=True).before_load() is None

    run = inspected(cluster, readiness_slurm_job_id=own_job)
    assert run.nodes["node001"].is_usable == may_change
    leases.keep_load_off_nodes_in_service(run)
    assert run.nodes["node001"].is_usable == may_load


def test_a_test_is_stopped_by_a_stranger_but_not_by_itself(tmp_path):
    cluster = small_cluster(tmp_path, profile="h100", slurm_jobs=[JOB])
    root = cluster.roots["node001"]
    guard = Guard(Host(str(root)))
    start_process(cluster, "all_reduce_perf")
    plant(root, "proc/777/environ", f"HOME=/\0{OWN_LOAD_VARIABLE}=1\0")
    assert guard.during_load() is None
    start_process(cluster, "python3", pid=778)
    plant(root, "proc/778/environ", "HOME=/\0")
    assert guard.during_load() == "accelerators are in use by python3 (pid 778)"
    plant(root, "proc/900/comm", "slurmstepd\n")
    assert guard.during_load() == "Slurm has allocated the node to job 4711 of alice"


def test_a_lease_keeps_everybody_else_out_until_it_is_released_or_expires(root):
    first, second = {"run": "first", "owner": "bob@login1"}, {"run": "second"}
    call("memlock", root, lease=first)
    assert "bob@login1" in call("cpu_governor", root, lease=second)["busy"]
    assert call("cpu_governor", root, ignore_busy=True)["busy"]
    call("internal_release", root, lease=second)
    assert Guard(Host(str(root))).before_load()
    call("internal_release", root, lease=first)
    assert call("cpu_governor", root, lease=second)["changed"]

    (root / LOCK).write_text(json.dumps({**json.loads((root / LOCK).read_text()), "expires": 1}))
    assert call("memlock", root, state="restored", lease=first)["changed"]


def test_two_modules_never_change_a_node_at_once(root):
    with lock.exclusive(Host(str(root))):
        assert "another module" in call("memlock", root, probe_timeout=1)["busy"]


def test_a_run_takes_over_from_a_dead_controller_on_its_own_machine_only(cluster, root):
    def hold(process):
        (root / LOCK).unlink(missing_ok=True)
        Guard(Host(str(root)), lease=lock.Lease("earlier", process=process)).before_load()

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as controller:
        hold(f"{leases._process_space()} {controller.pid}")
        assert "another run" in configure(cluster, tags=["memlock"]).nodes["node001"].busy.reason
    assert configure(cluster, tags=["memlock"]).nodes["node001"].changes
    assert not (root / LOCK).exists()

    hold(f"elsewhere {controller.pid}")
    assert "another run" in configure(cluster, tags=["cpu_governor"]).nodes["node001"].busy.reason
    assert configure(cluster, tags=["cpu_governor"], readiness_take_over=True).nodes["node001"].changes
