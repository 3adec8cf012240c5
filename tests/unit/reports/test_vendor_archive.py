import tarfile
from pathlib import Path

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils import _evidence
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.problem import Problem
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.process import TIMED_OUT
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import stages
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report.vendor_archive import EVIDENCE
from lab.simulator import build
from support.engine import set_options
from support.reports import add_made_up_benchmarks, write_report
from support.runs import inspected

USERS_COMMAND = "/home/alice/secret-project/train.py --api-key=hunter2"
KERNEL_LOG = """\
[    0.000000] Command line: root=/dev/sda nvidia.NVreg_EnableMSI=1 ds=nocloud;s=http://seed.example/hunter2
[    9.000000] audit: type=1400 comm="secret-project" name="/dev/nvidia0"
[   10.000000] mlx5_core 0000:0e:00.0: Port module event: module 0, Cable unplugged
[   11.000000] NVRM: Xid (PCI:0000:0d:00): 48, pid=812, name=secret-project, An uncorrectable double bit error
"""


def contents(archive):
    with tarfile.open(archive) as opened:
        return {it.name.partition("/")[2]: opened.extractfile(it).read().decode() for it in opened}


def archives_of(run, tmp_path):
    set_options(run, report_dir=str(tmp_path / "reports"))
    stages.plan(run)
    for node in run.nodes.values():
        if node.outbox.pop(EVIDENCE.key(), None):
            evidence = _evidence.collect(Host(node.options.root))
            node.replies[EVIDENCE.key()] = Reply({"evidence": _evidence.pack(evidence)})
    return {path.name: contents(path) for path in Path(stages.write(run).values["folder"], "vendor").iterdir()}


def test_a_failed_node_gets_its_evidence_and_nothing_about_its_users(tmp_path):
    cluster = build(tmp_path / "cluster", 2, "h100", True, ["2:remap_failed:3", "2:busy"])
    with cluster.node("node002").changing() as machine:
        machine.accelerators[0].processes[0]["name"] = USERS_COMMAND
    dmesg = cluster.roots["node002"] / "usr/bin/dmesg"
    dmesg.unlink()
    dmesg.write_text(f"#!/bin/sh\nprintf %s '{KERNEL_LOG}'\n")
    dmesg.chmod(0o755)
    assert USERS_COMMAND in Host(str(cluster.roots["node002"])).run(["nvidia-smi", "-q", "-x"]).stdout
    run = inspected(cluster)
    add_made_up_benchmarks(run)
    run.nodes["node002"].measurements.outputs["mpirun -x HF_TOKEN=hunter2 all_reduce_perf"] = "NCCL WARN"

    ((name, files),) = archives_of(run, tmp_path).items()

    assert name == "node002.tar.gz"
    summary = files["summary.txt"]
    assert "FAIL gpu.row_remap GPU3\n  Seen:      a remap failed" in summary
    assert "From:      nvidia-smi -q -x" in summary
    assert "Healthy peer node001: 0 rows repaired" in summary
    assert "Benchmarks on the healthy peer node001" in summary
    assert run.nodes["node002"].facts.gpu.devices[3].serial in summary
    assert "Cable unplugged" in files["kernel.log"]
    assert "An uncorrectable double bit error" in files["kernel.log"]
    everything = "\n".join([*files, *files.values()])
    assert "<remapped_row_failure>Yes" in everything
    assert "NCCL WARN" in everything
    assert not [word for word in ("hunter2", "secret-project", "train.py", "alice") if word in everything]


@pytest.mark.parametrize(
    ("profile", "fault", "tool"), [("ascend910b", "npu_alarm", "npu-smi"), ("dcu", "dcu_unhealthy", "hy-smi")]
)
def test_other_vendors_tools_are_collected_too(tmp_path, profile, fault, tool):
    run = inspected(build(tmp_path / "cluster", 1, profile, True, [f"1:{fault}"]))

    files = archives_of(run, tmp_path)["node001.tar.gz"]

    assert any(tool in name for name in files)
    assert not any("Process id" in text for text in files.values())


def test_a_node_whose_tool_hung_is_not_asked_again(fleet, tmp_path):
    run = fleet(3, {3: "rail_down"})
    run.nodes["gpu02"].facts.gpu.problems.append(Problem("devices", TIMED_OUT, "nvidia-smi -q -x", "no answer"))
    judge_facts(run)

    folder = write_report(run, tmp_path)

    assert [name for name, node in run.nodes.items() if EVIDENCE.key() in node.outbox] == ["gpu03"]
    assert "tool hung" in contents(folder / "vendor/gpu02.tar.gz")["not_collected.txt"]
