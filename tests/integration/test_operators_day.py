"""The AWX templates under ansible-runner, which is what AWX runs them with, and the re-check after a repair."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import ansible_runner
import jsonschema
from lab.simulator import build
from support.awx import JOB_TEMPLATES, questions_of
from support.diagnosis import write_files
from support.reports import read_report
from support.runs import PROJECT
from support.toolkits import as_if_built, bare_cluster, placed_name

SCHEMA = json.loads((PROJECT / "meta" / "report.schema.json").read_text())


@dataclass
class Job:
    status: str
    artifacts: dict
    output: str


def launch(name, cluster, tmp_path, limit=None, hosts="simulated", reports=None, **answers):
    """Every answer is a string, and a question without one gets an empty string."""
    template = JOB_TEMPLATES[name]
    survey = {**dict.fromkeys(questions_of(template), ""), "readiness_node_count": str(len(cluster.roots))}
    assert answers.keys() <= survey.keys()
    folder = tmp_path / f"job{len(list(tmp_path.glob('job*')))}"
    folder.mkdir()
    runner = ansible_runner.run(
        private_data_dir=str(folder),
        project_dir=str(PROJECT),
        playbook=template["playbook"],
        inventory=[str(cluster.inventory), str(write_keepers(tmp_path))],
        limit=limit,
        cmdline="--check --diff" if template["job_type"] == "check" else None,
        extravars={
            **survey,
            **answers,
            "readiness_hosts": hosts,
            "readiness_report_dir": str(reports or folder / "reports"),
        },
        envvars={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "ANSIBLE_NOCOLOR": "1"},
        quiet=True,
    )
    with runner.stdout as stdout:
        output = stdout.read()
    (stats,) = (event["event_data"] for event in runner.events if event["event"] == "playbook_on_stats")
    assert "[WARNING]" not in output, output
    return Job(runner.status, stats["artifact_data"].get("cluster_readiness"), output)


def write_keepers(tmp_path):
    """Hosts for the copy of the report. The second one's ssh exits as it does without a connection."""
    ssh = tmp_path / "ssh"
    ssh.write_text("#!/bin/sh\nexit 255\n")
    ssh.chmod(0o755)
    (tmp_path / "keepers").write_text(
        f"keeper ansible_connection=local ansible_python_interpreter={os.path.realpath(sys.executable)}\n"
        f"gone ansible_connection=ssh ansible_ssh_executable='{ssh}'\n"
    )
    return tmp_path / "keepers"


def kept_in(folder):
    return {"readiness_report_copy_host": "keeper", "readiness_report_copy_dir": str(folder)}


def test_a_node_fails_is_repaired_and_is_checked_alone(tmp_path):
    kept = tmp_path / "kept"
    cluster = build(tmp_path / "cluster", 3, "a800", True, ["3:rail_degraded:mlx5_3"])
    write_files(tmp_path / "cluster", {"host_vars/node001.yml": "readiness_nccl_env: {HF_TOKEN: s3cr3t}\n"})

    failed = launch("make ready", cluster, tmp_path, readiness_benchmark_profile="quick", **kept_in(kept))

    assert failed.status == "failed"
    assert failed.artifacts["nodes"] == {"ready": "node[001-002]", "not_ready": "node003"}, failed.output
    first = kept / failed.artifacts["report"]
    assert (first / "vendor" / "node003.tar.gz").exists()
    leaking = [path for path in first.iterdir() if path.is_file() and "s3cr3t" in path.read_text()]
    assert [(path.name, path.stat().st_mode & 0o777) for path in leaking] == [("nccl.env", 0o600)]
    assert "s3cr3t" not in failed.output

    cluster = build(tmp_path / "cluster", 3, "a800", True)
    before = cluster.snapshot()
    answers = {
        "readiness_baseline": str(first / "report.json"),
        "readiness_benchmark_profile": "quick",
        **kept_in(kept),
    }

    passed = launch("make ready", cluster, tmp_path, limit="node003", **answers)

    assert passed.status == "successful", passed.output
    assert passed.artifacts["headline"] == "READY (partial): 3 ready of 3"
    earlier, report = read_report(first), read_report(kept / passed.artifacts["report"])
    jsonschema.validate(earlier, SCHEMA)
    jsonschema.validate(report, SCHEMA)
    assert earlier["verdict"] == "not_ready"
    assert report["baseline"]["partners"] == ["node001"]
    assert report["nodes"]["node003"]["measurements"]["rails"]["mlx5_3"]["partner"] == "node001"
    assert report["nodes"]["node002"]["checked_at"] == earlier["nodes"]["node002"]["checked_at"]
    touched = {path for path, _digest in before.items() ^ cluster.snapshot().items() if not path.startswith("node003")}
    assert not {path for path in touched if not path.startswith("node001/run/")}
    assert not (cluster.roots["node001"] / "run/gpu_cluster_readiness/lock.json").exists()


def test_an_audit_changes_nothing_and_fails_if_its_report_is_lost(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "a800")
    before = cluster.snapshot()
    answers = {"readiness_expect": "accelerator_count: 8\r\nrail_count: 4", "readiness_firewall": "leave"}

    job = launch("audit", cluster, tmp_path, readiness_report_copy_host="gone", **answers)

    assert (job.status, job.artifacts["verdict"]) == ("failed", "audited"), job.output
    assert job.output.index("The report was not copied to gone") < job.output.index("Pending changes")
    assert cluster.snapshot() == before


def test_a_drain_acts_on_what_the_watch_before_it_has_found(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "b200", True, ["1:slurm_in_service", "1:busy", "1:xid:3"])

    watched = launch("watch", cluster, tmp_path, reports=tmp_path / "lasting")
    drained = launch("drain", cluster, tmp_path, reports=tmp_path / "lasting", readiness_drain_cap_percent="2.5")

    assert (watched.status, watched.artifacts["nodes"]) == ("failed", {"not_ready": "node001"}), watched.output
    assert drained.status == "successful", drained.output
    assert drained.artifacts == {"verdict": "updated", "nodes": {"drained": "node001"}}


def test_a_job_equips_a_bare_node(tmp_path):
    cluster = bare_cluster(tmp_path / "cluster")
    as_if_built(tmp_path / "cache", "cuda12")
    write_files(cluster.directory, {"host_vars/node001.yml": f"readiness_tools_cache_dir: '{tmp_path}/cache'\n"})

    job = launch("tools", cluster, tmp_path)

    assert (job.status, job.artifacts) == ("successful", {"verdict": "equipped"}), job.output
    assert placed_name(cluster).startswith("gpu-cluster-tools-cuda12-")


def test_slices_keep_partial_reports_that_a_merge_fetches_and_compares(tmp_path):
    kept = tmp_path / "kept"
    cluster = build(tmp_path / "cluster", 2, "a800", True, ["2:old_kernel"])
    source = {"readiness_merge_host": "keeper", "readiness_merge_paths": f"{kept}\n"}

    first = launch("audit", cluster, tmp_path, hosts="node001", **kept_in(kept))
    incomplete = launch("merge", cluster, tmp_path, limit="node002", **source)
    launch("audit", cluster, tmp_path, hosts="node002", **kept_in(kept))
    before = cluster.snapshot()
    merged = launch("merge", cluster, tmp_path, **source, **kept_in(kept))

    assert first.artifacts["headline"] == "AUDITED (partial): 1 audited, 1 in other parts of 2", first.output
    assert (incomplete.status, incomplete.artifacts["nodes"]["unproven"]) == ("failed", "node002"), incomplete.output
    assert (merged.status, merged.artifacts["headline"]) == ("successful", "AUDITED (partial): 2 audited of 2")
    assert "WARN compare.versions on 2 nodes" in merged.output
    jsonschema.validate(read_report(kept / merged.artifacts["report"]), SCHEMA)
    assert cluster.snapshot() == before


def test_a_sliced_diagnosis_stops_before_any_node_is_touched(tmp_path):
    job = launch("diagnose", build(tmp_path / "cluster", 1, "a800"), tmp_path, readiness_node_count="2")

    assert (job.status, job.artifacts) == ("failed", None)
    assert "job slicing must be 1" in job.output
    assert "List each node's logs" not in job.output


def test_restore_and_diagnose_give_artifacts(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "a800")
    (cluster.roots["node001"] / "job.log").write_text("step 1 loss 2.5\n")

    restored = launch("restore", cluster, tmp_path)
    diagnosed = launch("diagnose", cluster, tmp_path, readiness_log_paths="/job.log\n", **kept_in(tmp_path / "kept"))

    assert (restored.status, restored.artifacts) == ("successful", {"verdict": "restored"}), restored.output
    assert (diagnosed.status, diagnosed.artifacts["status"]) == ("successful", "no_known_failure"), diagnosed.output
    assert (tmp_path / "kept" / diagnosed.artifacts["report"] / "diagnosis.html").exists()
