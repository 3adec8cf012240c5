"""What a user can get wrong, and what a node can do wrong, through the real playbook."""

import os
import re
import sys
from pathlib import Path

import pytest
from lab.simulator import build
from support.runs import play

ANSIBLE_WARNING = re.compile(r"\[(DEPRECATION )?WARNING\]")


@pytest.mark.parametrize("inventory", [None, "", "[gpu]\n"])
def test_no_nodes_is_an_error(tmp_path, inventory):
    (tmp_path / "hosts").write_text(inventory or "")

    played = play(None if inventory is None else tmp_path / "hosts", cwd=tmp_path)

    assert played.returncode != 0
    assert "inventory.example" in played.output


def test_bad_variables_stop_the_run_before_any_node(tmp_path):
    cluster = build(tmp_path / "cluster", 2)
    before = cluster.snapshot()
    # Before 2.19, Ansible prints the message only inside the result, where JSON would escape its quotes.
    env = {"ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml"}

    played = play(cluster.inventory, cwd=tmp_path, env=env, readiness_firewal="leave", readiness_probe_timeout="soon")

    assert played.returncode != 0
    assert "Did you mean readiness_firewall?" in played.output
    assert 'readiness_probe_timeout is "soon"' in played.output
    assert "Gather" not in played.output
    assert cluster.snapshot() == before


def test_unwritable_report_folder_is_found_at_the_start(tmp_path):
    cluster = build(tmp_path / "cluster", 1)

    played = play(cluster.inventory, cwd=tmp_path, readiness_report_dir=f"{cluster.inventory}/reports")

    assert played.returncode != 0
    assert "is not writable" in played.output
    assert "Gather" not in played.output


def test_each_broken_node_costs_only_its_own_result(tmp_path):
    faults = ["1:unreachable", "2:no_python", "3:no_sudo", "4:no_nvidia_smi", "5:smi_garbage", "6:no_accelerator"]
    cluster = build(tmp_path / "cluster", 8, "a800", True, faults)

    played = play(cluster.inventory, "--forks=3", cwd=tmp_path, readiness_benchmark_profile="quick")

    seen = {
        name: (node["status"], {it["check"] for it in node["findings"] if it["status"] in ("fail", "unknown")})
        for name, node in played.report["nodes"].items()
    }
    assert seen["node001"] == ("unreachable", {"node.reachable"})
    assert seen["node002"] == ("unproven", {"node.python"})
    for name, check in (("node003", "node.root"), ("node004", "gpu.driver"), ("node005", "gpu.driver")):
        assert seen[name][0] == "unproven"
        assert check in seen[name][1]
    assert seen["node003"][1] == {"node.root"}
    assert seen["node006"] == ("not_ready", {"gpu.present"})
    assert seen["node007"] == seen["node008"] == ("ready", set())
    assert played.returncode == 2
    assert "{{ 7 * 7 }}" in played.output
    assert "Traceback" not in played.output
    assert not ANSIBLE_WARNING.search(played.output)


# Runs the command here, and outlives it as ssh does on a loaded controller.
LINGERING_SSH = """#!/bin/sh
for command; do :; done
exec 3<&0 </dev/null
sh -c "$command" <&3 &
exec 3<&-
wait $!; status=$?
sleep 0.5
exit $status
"""


def test_a_node_that_ends_before_it_has_read_the_module_is_not_unreachable(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "a800", True, ["1:no_python"])
    (tmp_path / "ssh").write_text(LINGERING_SSH)
    (tmp_path / "ssh").chmod(0o755)
    over_ssh = {"ansible_connection": "ssh", "ansible_ssh_executable": f"{tmp_path}/ssh", "ansible_pipelining": True}

    played = play(cluster.inventory, "--check", cwd=tmp_path, **over_ssh)

    findings = played.report["nodes"]["node001"]["findings"]
    assert {it["check"] for it in findings if it["status"] in ("fail", "unknown")} == {"node.python"}, played.output


def test_report_is_written_when_every_node_is_down(tmp_path):
    cluster = build(tmp_path / "cluster", 3, faults=["all:unreachable"])

    played = play(cluster.inventory, "--limit=node001,node002", cwd=tmp_path)

    assert [node["status"] for node in played.report["nodes"].values()] == ["unreachable"] * 2 + ["not_selected"]
    assert (played.returncode, played.report["verdict"], played.report["partial"]) == (2, "not_ready", True)


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="this machine has an accelerator")
def test_check_of_this_machine(tmp_path):
    (tmp_path / "hosts").write_text("localhost ansible_connection=local ansible_become=false\n")
    path = f"{Path(sys.executable).resolve().parent}:{os.environ['PATH']}"

    played = play(tmp_path / "hosts", "--check", cwd=tmp_path, env={"PATH": path})

    facts = played.report["nodes"]["localhost"]["facts"]
    assert facts["cpu"]["count"] == os.cpu_count()
    assert [it["address"] for it in facts["pci"]["devices"]] == sorted(os.listdir("/sys/bus/pci/devices"))
    assert "no accelerator" in played.output
    assert not ANSIBLE_WARNING.search(played.output)
