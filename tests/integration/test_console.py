"""The callback `console` under the real ansible-playbook. Other playbook tests also run with it."""

import os

import pyte
import pytest
from lab.simulator import build
from support.runs import CONSOLE, PROJECT, play, play_on_a_terminal

CLONE = {"ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg")}
OWN_PLAY = """
- hosts: all
  gather_facts: false
  tasks:
    - {name: Mine before, debug: {msg: hello}}
    - import_role: {name: gpu_cluster.readiness.inspect}
    - {name: Mine after, debug: {msg: goodbye}}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    return build(tmp_path_factory.mktemp("console") / "cluster", 2, "a800", True, ["2:rail_down:mlx5_3"])


@pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="takes three minutes; `make test-console` runs it")
def test_a_full_run_on_eight_nodes_with_two_faults_prints_at_most_80_lines(tmp_path):
    eight = build(tmp_path / "cluster", 8, "h100", False, ["4:remap_failed:5", "6:slow_rail:mlx5_1"])

    played = play(eight.inventory, cwd=tmp_path, env=CLONE)

    assert (played.returncode, played.report["counts"]) == (2, {"ready": 6, "not_ready": 2})
    assert len(played.output.splitlines()) <= 80, played.output


def test_a_clone_shows_a_bar_on_a_terminal_and_leaves_nothing_of_it(cluster, tmp_path):
    written = play_on_a_terminal(cluster.inventory, "--check", cwd=tmp_path, env={**CLONE, "TERM": "xterm"})
    screen = pyte.Screen(100, 80)
    pyte.Stream(screen).feed(written)
    lines = [line.rstrip() for line in screen.display]

    assert "Inspection [##########----------]  50% about 0:" in written
    assert not [line for line in lines if "%" in line or "TASK" in line]
    found = lines.index("Found FAIL rdma.port_state on node002 mlx5_3: DOWN, Disabled")
    assert lines[found - 1].startswith("== Inspection (at 0:")
    assert found < lines.index("NOT READY: 1 audited, 1 not ready of 2")
    assert any(line.startswith("node002") and "failed=1" in line for line in lines)


def test_with_v_it_is_the_usual_output(cluster, tmp_path):
    played = play(cluster.inventory, "--check", "-v", "--limit", "node002", cwd=tmp_path, env=CLONE)

    assert "TASK [gpu_cluster.readiness.inspect : Plan the inspection]" in played.output
    assert "fatal: [node002]" in played.output and "== " not in played.output


def test_a_refusal_is_said_once_and_without_our_yaml(cluster, tmp_path):
    played = play(cluster.inventory, cwd=tmp_path, env=CLONE, readiness_node_cuont=2)

    assert played.returncode == 2
    assert played.output.count("readiness_node_count") == 1
    assert "Origin:" not in played.output and "NO MORE HOSTS" not in played.output


def test_a_users_own_tasks_look_as_usual_and_a_roles_failure_names_its_node(cluster, tmp_path):
    (tmp_path / "site.yml").write_text(OWN_PLAY)
    env = {**CONSOLE, "ANSIBLE_COLLECTIONS_PATH": str(PROJECT / "collections")}

    played = play(cluster.inventory, cwd=tmp_path, playbook=tmp_path / "site.yml", env=env)

    assert [line.split(" *")[0] for line in played.output.splitlines() if line.startswith("TASK")] == [
        "TASK [Mine before]",
        "TASK [Mine after]",
    ]
    assert "\nnode002: not ready: rdma.port_state mlx5_3" in played.output
    assert (played.returncode, played.output.count("goodbye")) == (2, 1)
