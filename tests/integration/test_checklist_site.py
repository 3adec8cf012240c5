"""The main job on the checklist's site as delivered: preview, run, run again."""

import os
import subprocess

from lab.simulator import build
from support.runs import CONSOLE, play

# `make test-site` runs the checklist's 16.
NODES = int(os.environ.get("SITE_NODES", "3"))
SETTINGS = {"gpu_persistence", "gpu_clocks", "gpudirect", "cpu_governor", "memlock", "cluster_firewall"}


def sourced(env_file, name):
    command = ["sh", "-c", f'. "$0" && printenv {name}', env_file]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_preview_run_and_second_run(tmp_path):
    cluster = build(tmp_path / "cluster", NODES, "a800")
    delivered = cluster.snapshot()

    preview = play(cluster.inventory, "--check", "--diff", cwd=tmp_path, env=CONSOLE)
    assert (preview.returncode, preview.report["verdict"]) == (0, "audited"), preview.output
    assert cluster.snapshot() == delivered
    for node in preview.report["nodes"].values():
        assert {change["setting"] for change in node["pending_changes"]} == SETTINGS
    assert "+++ after" in preview.output and "changed: [node002]" in preview.output

    first = play(cluster.inventory, cwd=tmp_path, env=CONSOLE)
    assert (first.returncode, first.report["verdict"]) == (0, "ready"), first.output
    assert f"READY: {NODES} ready of {NODES}\n" in first.output
    assert "TASK" not in first.output and "== Soak" not in first.output
    assert first.output.index("== Transfers") < first.output.index("RDMA pairs") < first.output.index("== Training")
    assert first.report["nodes"]["node001"]["phase_seconds"].keys() >= {"inspection", "rails", "training", "health"}
    passed = {it["check"] for it in first.report["nodes"]["node002"]["findings"] if it["status"] == "pass"}
    assert passed >= {"fabric.rails", "fabric.port_errors", "rdma.partition"}
    assert sourced(first.folder / "nccl.env", "NCCL_IB_HCA") == "=mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1"
    assert sourced(first.folder / "nccl.env", "NCCL_SOCKET_IFNAME") == "=bond0"
    assert len([line for line in (first.folder / "hostfile").read_text().splitlines() if "slots=8" in line]) == NODES

    second = play(cluster.inventory, cwd=tmp_path, readiness_benchmark_profile="quick")  # Without the callback.
    assert second.report["verdict"] == "ready"
    assert second.output.count("changed=0") == second.output.count("changed=") == NODES
    assert not any(cluster.node(name).machine.harm for name in cluster.roots)
    assert "WARNING]" not in preview.output + first.output + second.output
