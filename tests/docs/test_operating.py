"""The operators' commands, each in the situation that its page describes."""

import json
import shutil

from lab.simulator import assemble
from support.diagnosis import add_tool, cause_ids, write_files
from support.failed_jobs import nccl_joined, out_of_memory
from support.toolkits import as_if_built, make_bare

GOVERNOR = "sys/devices/system/cpu/cpufreq/policy0/scaling_governor"
TOOLKIT = "opt/gpu_cluster_readiness/tools/current"
CACHE = ".cache/gpu_cluster_readiness/toolkits"
READY = {"gpu01": "ready", "gpu07": "ready"}
# The simulator's docker starts no container in the foreground. In this one, the team's image has the node's Python.
DOCKER = """#!/bin/sh
[ "$1" = run ] || exec "{tools}/docker" "$@"
while [ "$1" != -- ]; do shift; done
[ "$2" = registry.example/train:2.4 ] && shift 2 && exec "{tools}/python3" "$@"
"""


def governor(clone):
    return (clone.root("gpu07") / GOVERNOR).read_text().strip()


def test_a_delivered_cluster_is_accepted_and_restored(clone):
    clone.simulate(tuned=False, customize=make_bare)
    as_if_built(clone.home / CACHE, "cuda12")
    delivered = clone.cluster.snapshot()

    clone.documented("cp inventory.example inventory")
    assert len(json.loads(clone.run("ansible-inventory --list"))["gpu"]["hosts"]) == 16
    clone.list_nodes()

    assert "cuda12" in clone.documented("ansible-playbook cluster_tools.yml --check")
    assert clone.cluster.snapshot() == delivered
    assert "EQUIPPED: 2 of 2" in clone.documented("ansible-playbook cluster_tools.yml")
    assert (clone.root("gpu07") / TOOLKIT).exists()

    equipped = clone.cluster.snapshot()
    assert "cpu_governor" in clone.documented("ansible-playbook cluster_ready.yml --check --diff")
    assert clone.report()["verdict"] == "audited"
    assert clone.cluster.snapshot() == equipped

    clone.documented("ansible-playbook cluster_ready.yml --tags cpu_governor")
    assert governor(clone) == "performance"
    assert not (clone.root("gpu07") / "etc/security/limits.d/zz-gpu-cluster-readiness.conf").exists()

    clone.documented("ansible-playbook cluster_ready.yml")
    assert clone.statuses() == READY
    assert "-j ACCEPT" in clone.documented("iptables -S gpu-cluster-peers", on="gpu07")

    clone.documented("ansible-playbook cluster_restore.yml")
    assert governor(clone) == "powersave"
    assert not (clone.root("gpu07") / TOOLKIT).exists()


def test_a_node_fails_at_work_and_is_drained_repaired_and_returned(clone):
    clone.simulate("h100", faults=["2:slurm_in_service", "2:remap_pending:5"])

    def slurm_state():
        return clone.node("gpu07").machine.quirks["slurm_state"]

    clone.documented("ansible-playbook cluster_watch.yml", exits=2)
    assert clone.statuses() == {"gpu01": "audited", "gpu07": "not_ready"}

    assert "Would drain gpu07" in clone.documented("ansible-playbook cluster_drain.yml --check")
    assert slurm_state() == "IDLE"
    clone.documented("ansible-playbook cluster_drain.yml")
    assert slurm_state() == "IDLE+DRAIN"

    with clone.node("gpu07").changing() as machine:
        machine.accelerators[5].remap_pending = False
    clone.documented("ansible-playbook cluster_ready.yml --limit gpu07 -e readiness_baseline=reports/latest")
    assert clone.statuses()["gpu07"] == "ready"
    assert clone.report()["baseline"]["partners"] == ["gpu01"]

    clone.documented("ansible-playbook cluster_drain.yml")
    assert slurm_state() == "IDLE"


def test_a_report_is_queried(clone):
    clone.simulate(faults=["2:rail_down:mlx5_3"])
    clone.run("ansible-playbook cluster_watch.yml --skip-tags fabric", exits=2)

    failed = clone.documented(
        """jq -r '.nodes | to_entries[] | select(.value.status == "not_ready") | .key' reports/latest/report.json"""
    )
    findings = clone.documented(
        """jq '.nodes.gpu07.findings[] | select(.status == "fail")' reports/latest/report.json"""
    )
    serials = clone.documented(
        """jq -r '.nodes[].parts[]? | select(.kind == "accelerator") | .serial' reports/latest/report.json"""
    )

    assert failed == "gpu07\n"
    assert '"check": "rdma.port_state"' in findings
    assert len(set(serials.split())) == 16


def test_cron_watches_without_an_activated_environment(clone):
    clone.simulate(faults=["2:busy"])
    clone.env["PATH"] = f"{clone.home}/bin:/usr/bin:/bin"

    output = clone.documented(
        "17 * * * * cd /srv/readiness && .venv/bin/ansible-playbook cluster_watch.yml "
        "-e readiness_keep_reports=720 >watch.log 2>&1"
    )

    assert output == ""
    assert "At work: gpu07" in clone.read("watch.log")


def test_the_cabling_is_mapped_and_held_against_a_plan(clone):
    clone.simulate()

    clone.documented("ansible-playbook cluster_ready.yml --check --tags fabric")
    assert "gpu07,mlx5_3," in clone.read("reports/latest/cabling.csv")

    shutil.copy(clone.folder / "reports/latest/cabling.csv", clone.folder / "plan.csv")
    clone.simulate(faults=["2:swapped_cables:mlx5_3"])
    clone.documented("ansible-playbook cluster_ready.yml --check -e readiness_cabling_plan=plan.csv", exits=2)
    assert clone.statuses() == {"gpu01": "audited", "gpu07": "not_ready"}
    assert "fabric.plan" in clone.checks("gpu07", "fail")


def test_two_pods_are_checked_apart_and_merged(clone):
    clone.simulate(nodes=4)
    clone.list_nodes("readiness_firewall_extra_peers=198.18.0.0/15\n[pod1]\ngpu01\ngpu07\n[pod2]\ngpu11\ngpu12\n")

    clone.documented("ansible-playbook cluster_ready.yml --limit pod1 -e readiness_report_dir=parts")
    assert clone.statuses("parts") == {**READY, "gpu11": "not_selected", "gpu12": "not_selected"}
    clone.documented("ansible-playbook cluster_ready.yml --limit pod2 -e readiness_report_dir=parts")
    assert clone.statuses("parts")["gpu11"] == "ready"
    clone.documented("ansible-playbook merge_reports.yml -e readiness_merge_paths=parts")
    assert clone.statuses() == {**READY, "gpu11": "ready", "gpu12": "ready"}


def test_a_burn_in(clone):
    clone.simulate()

    clone.documented("ansible-playbook cluster_ready.yml -e readiness_benchmark_profile=burn_in -e readiness_soak_s=8h")

    assert clone.statuses() == READY
    assert {"soak.completed", "benchmark.vote", "training.loss"} <= clone.checks("gpu07", "pass")


def test_a_soak_is_added_to_another_profile(clone):
    clone.simulate()

    clone.documented("ansible-playbook cluster_ready.yml -e readiness_soak_s=8h")

    assert "gpu07" in clone.read("reports/latest/soak.csv")


def test_training_alone(clone):
    clone.simulate()
    clone.list_nodes("readiness_benchmark_profile=standard\n")  # `quick` leaves training out.

    clone.documented("ansible-playbook cluster_ready.yml --tags training")

    assert "training.loss" in clone.checks("gpu07", "pass")
    assert "benchmark.rail_bandwidth" not in clone.checks("gpu07", "pass")


def test_the_teams_python_is_tried(clone):
    def only_with_conda(machine):
        machine.missing_tools.append("python3")
        assemble.add_tool(machine, "python", "framework.python", "/opt/conda/envs/train/bin")

    clone.simulate(customize=only_with_conda)
    for name in READY:
        add_tool(clone.root(name), "runuser", '[ "$2" = trainer ] && shift 3 && exec "$@"')

    clone.documented(
        "ansible-playbook cluster_ready.yml -e readiness_framework_python=/opt/conda/envs/train/bin/python "
        "-e readiness_job_user=trainer"
    )

    assert clone.statuses() == READY


def test_the_teams_image_is_tried(clone):
    clone.simulate()
    for name in READY:
        root = clone.root(name)
        write_files(root, {"usr/local/bin/docker": DOCKER.format(tools=root / "usr/bin")})
        (root / "usr/local/bin/docker").chmod(0o755)

    clone.documented(
        "ansible-playbook cluster_ready.yml -e readiness_framework_image=registry.example/train:2.4 --tags framework"
    )

    assert "framework.verified" in clone.checks("gpu07", "pass")


def test_a_toolkit_is_carried_to_the_site(clone):
    archive = as_if_built(clone.home / CACHE, "cuda13")

    output = clone.documented(
        "ansible-playbook cluster_tools.yml -e readiness_tools_build_only=true -e readiness_tools_variant=cuda13 "
        "-e readiness_tools_architecture=x86_64"
    )
    assert archive.name in output

    archive.parent.rename(clone.home / "usb")
    clone.simulate("h100", customize=make_bare)
    clone.documented(
        'ansible-playbook cluster_tools.yml -e readiness_tools_archive="$(ls /media/usb/gpu-cluster-tools-*.tar.gz)"'
    )
    assert (clone.root("gpu07") / TOOLKIT / "name").read_text() == archive.name


def failed_rank(rank):
    return nccl_joined("gpu07", 1000 + rank, rank, 16) + out_of_memory(rank, rank % 8)


def diagnosis(clone):
    document = json.loads(clone.read("reports/latest/diagnosis.json"))
    return document["root"]["node"], document["root"]["rank"], cause_ids(document)[0]


def test_a_job_is_diagnosed_by_its_logs_folder(clone):
    clone.simulate()
    write_files(clone.root("gpu07"), {"/data/runs/llama/logs/train.log": failed_rank(9)})

    clone.documented(
        "ansible-playbook diagnose_job.yml -e readiness_log_paths=/data/runs/llama/logs -e readiness_log_since=6h"
    )

    assert diagnosis(clone) == ("gpu07", 9, "device.out_of_memory")


def test_a_job_is_diagnosed_by_its_slurm_id(clone):
    clone.simulate()
    root = clone.root("gpu07")
    write_files(root, {"/jobs/4711.out": failed_rank(9), "/jobs/4712.out": failed_rank(10)})
    add_tool(root, "scontrol", "echo 'JobId=4711\n NodeList=gpu07\n StdOut=/jobs/4711.out'")

    clone.documented("ansible-playbook diagnose_job.yml -e readiness_log_slurm_job_id=4711")

    assert diagnosis(clone) == ("gpu07", 9, "device.out_of_memory")


def test_copied_logs_are_diagnosed(clone):
    clone.simulate()
    logs = {"copied/gpu01/train.log": "step 1 loss 2.5\n", "copied/gpu07/train.log": failed_rank(9)}
    # The controller is a simulated root too, so that nothing of this machine is read.
    controller = clone.home / "controller"
    write_files(controller / clone.folder.relative_to("/"), logs)
    write_files(clone.folder, {"host_vars/localhost.yml": f"readiness_root: {controller}\nansible_become: false\n"})

    clone.documented("ansible-playbook diagnose_job.yml -e readiness_hosts=localhost -e readiness_log_paths=copied")

    assert diagnosis(clone) == ("gpu07", 9, "device.out_of_memory")


def test_a_chinese_log_is_converted(clone):
    assert clone.documented("iconv -f GBK -t UTF-8", stdin="显存不足".encode("gbk")) == "显存不足"
