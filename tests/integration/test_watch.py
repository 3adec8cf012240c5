"""cluster_watch.yml and cluster_drain.yml through the real ansible-playbook, also under Mitogen."""

import sys

from lab.simulator import build
from support.runs import PROJECT, mitogen, play

WATCH, DRAIN = PROJECT / "cluster_watch.yml", PROJECT / "cluster_drain.yml"


def test_a_watch_of_a_busy_untuned_cluster_passes_and_leaves_it_byte_for_byte(tmp_path):
    faults = ["all:slurm_in_service", "1:busy", "2:busy", "3:busy", "1:bmc", "2:driver_container"]
    cluster = build(tmp_path / "cluster", 4, "b200", faults=faults)
    before = cluster.snapshot()

    # Any strategy that is not a linear one is passed over.
    watched = play(cluster.inventory, cwd=tmp_path, playbook=WATCH, env={"ANSIBLE_STRATEGY": "free"})

    assert watched.returncode == 0 and "At work: node[001-003]" in watched.output, watched.output
    assert (watched.folder / "slurm_exclude").read_text() == ""
    assert cluster.snapshot() == before


def test_under_mitogen_a_node_is_watched_drained_loaded_and_returned(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "h100", True, ["1:slurm_in_service", "1:remap_pending:4"])
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/python.log\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)

    def run(*arguments, **options):
        variables = {"ansible_python_interpreter": str(python)}
        return play(cluster.inventory, *arguments, cwd=tmp_path, env=mitogen(), **variables, **options)

    def slurm_state():
        return cluster.node("node001").machine.quirks["slurm_state"]

    watched = run("--skip-tags", "fabric", playbook=WATCH)
    assert watched.returncode == 2, watched.output
    assert "zlib.decompress" in (tmp_path / "python.log").read_text(), "Mitogen starts Python with its own loader"
    assert "Would drain node001" in run("--check", playbook=DRAIN).output and slurm_state() == "IDLE"
    assert run(playbook=DRAIN).returncode == 0 and slurm_state() == "IDLE+DRAIN"
    with cluster.node("node001").changing() as machine:
        machine.accelerators[4].remap_pending = False

    checked = run("--tags", "collective", readiness_benchmark_profile="quick")

    assert checked.returncode == 0 and checked.report["nodes"]["node001"]["measurements"]["collectives"], checked.output
    assert run(playbook=DRAIN).returncode == 0 and slurm_state() == "IDLE"
