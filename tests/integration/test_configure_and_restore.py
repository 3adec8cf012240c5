"""The roles `configure` and `restore` under the real ansible-playbook."""

import contextlib
import os
import random
import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from support.runs import PROJECT, play
from support.settings import small_cluster

RESTORE = PROJECT / "cluster_restore.yml"
TAGS = ("--tags", "cpu_governor,gpu_persistence,gpu_clocks")
# The tasks after whose start the controller can be killed. KILL_POINTS=all tries each, instead of a seeded one.
TASKS = ["performance governor", "persistence mode", "GPU clocks", "whether that worked", "changed nodes", "Unlock"]
KILLED_IN = TASKS if os.environ.get("KILL_POINTS") == "all" else random.Random(3).sample(TASKS[1:], 1)


def changed_counts(played):
    return [int(count) for count in re.findall(r"^node\d+ +: ok=\d+ +changed=(\d+)", played.output, re.MULTILINE)]


def test_tags_select_settings_and_restore_names_the_node_that_it_cannot_reach(tmp_path):
    cluster = small_cluster(tmp_path / "cluster", 3, faults=["1:unreachable"])
    original = cluster.snapshot()
    played = play(cluster.inventory, "--tags", "memlock", "--diff", cwd=tmp_path)
    assert changed_counts(played) == [0, 1, 1], played.output
    assert "Configuring node002 first" in played.output
    assert "+hard limit, soft limit: unlimited" in played.output

    played = play(cluster.inventory, cwd=tmp_path, playbook=RESTORE)
    assert played.returncode == 2
    assert "NOT RESTORED: 1 of 3 nodes\n  node001: could not be inspected" in played.output
    assert "[WARNING]" not in played.output
    assert cluster.snapshot() == original


def kill_during(task, cluster, cwd):
    """Ansible's workers leave its process group, so its processes are found by a mark in their environment."""
    mark = f"KILLED_RUN_{uuid.uuid4().hex}"
    command = [Path(sys.executable).with_name("ansible-playbook"), PROJECT / "cluster_ready.yml", *TAGS]
    options = {"cwd": cwd, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    environment = {**os.environ, mark: "1", "ANSIBLE_LOCAL_TEMP": str(cwd / "controller")}
    with subprocess.Popen([*command, "-i", cluster.inventory], env=environment, **options) as controller:
        assert any(line.startswith("TASK") and task in line for line in controller.stdout)
        while _kill_marked(mark):
            pass


def _kill_marked(mark):
    found = False
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark.encode() in environment.read_bytes():
                os.kill(int(environment.parent.name), signal.SIGKILL)
                found = True
    return found


@pytest.mark.parametrize("task", KILLED_IN)
def test_a_new_run_follows_a_killed_controller_at_once(tmp_path, task):
    cluster = small_cluster(tmp_path / "cluster")
    original = cluster.snapshot()
    kill_during(task, cluster, tmp_path)

    node = play(cluster.inventory, *TAGS, cwd=tmp_path).report["nodes"]["node001"]
    wanted = {"node.idle", *(f"settings.{tag}" for tag in TAGS[1].split(","))}
    assert {f["check"]: f["status"] for f in node["findings"] if f["check"] in wanted} == dict.fromkeys(wanted, "pass")
    assert play(cluster.inventory, cwd=tmp_path, playbook=RESTORE).returncode == 0
    assert cluster.snapshot() == original
