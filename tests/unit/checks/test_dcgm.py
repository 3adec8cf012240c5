import json

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.nvidia import dcgm
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._stages import dcgm as stage
from lab.simulator import build
from support.launch import plant_tool, processes_under
from support.modules import run_module
from support.runs import inspected, problems


def report(key, **test):
    return json.dumps({key: {"test_categories": [{"category": "Hardware", "tests": [{"name": "memory", **test}]}]}})


def test_failed_gpu_is_named_and_an_absent_dcgm_is_not_tested(tmp_path):
    cluster = build(tmp_path / "cluster", 3, "h100,h100,l40s", True, ["2:dcgm_fail:5"])
    run = inspected(cluster, readiness_dcgm_level="2")

    stage.plan(run)
    for node in run.nodes.values():
        for step, order in node.orders.items():
            node.replies[step] = Reply(run_module(step, **order["args"]))
    stage.judge(run)

    assert problems(run) == {("node002", "gpu.dcgm", "fail", "GPU5")}
    assert [it.observed for it in run.nodes["node001"].stage_findings] == [["memory", "pcie", "software"]]
    assert "DCGM diagnostics" in run.nodes["node003"].not_tested


def test_layout_of_dcgm_3():
    text = report("DCGM GPU Diagnostic", results=[{"gpu_ids": "0,2", "status": "Fail", "warnings": "too hot"}])

    assert [(it.gpu, it.status, it.message) for it in dcgm.parse(text)] == [
        ("GPU0", "fail", "too hot"),
        ("GPU2", "fail", "too hot"),
    ]


def test_failure_that_only_the_summary_has():
    text = report("DCGM Diagnostic", results=[{"entity_id": 0, "status": "Pass"}], test_summary={"status": "Fail"})

    assert [(it.gpu, it.status) for it in dcgm.parse(text)] == [("GPU0", "pass"), (None, "fail")]


def test_cut_or_empty_report_is_refused():
    whole = report("DCGM Diagnostic", results=[{"entity_id": 0, "status": "Pass"}])
    for text in [*(whole[:cut] for cut in range(len(whole))), whole.replace("Pass", "Skip")]:
        with pytest.raises(ParseError):
            dcgm.parse(text)


def test_a_cpu_is_not_taken_for_the_gpu_with_its_number():
    entry = {"entity_group": "CPU", "entity_id": 1, "status": "Fail", "warnings": [{"warning": "bad core"}]}
    (result,) = dcgm.parse(report("DCGM Diagnostic", results=[entry]))

    assert (result.gpu, result.message) == (None, "CPU1 bad core")


@pytest.fixture
def diagnose_with(tmp_path):
    """Runs a dcgmi that puts `process` on a GPU, and then does `then`."""
    root = build(tmp_path / "cluster", 1, "h100", True).roots["node001"]
    plant_tool(root, "nvidia-smi", f'read -r line <{tmp_path}/running; echo "$line"')
    (tmp_path / "running").touch()

    def diagnose(process, then):
        plant_tool(root, "dcgmi", f"echo '{process and '4121, ' + process}' >{tmp_path}/running\n{then}")
        result = run_module("dcgm_diagnostics", root=str(root), level=2)
        assert not processes_under(root)
        return result

    return diagnose


@pytest.mark.parametrize("worker", ["nvvs", "plugins/cuda12/BwChecker_12", "plugins/cuda12/nvbandwidth"])
def test_dcgms_own_workers_do_not_make_the_node_busy(diagnose_with, worker):
    passed = report("DCGM Diagnostic", results=[{"entity_id": 0, "status": "Pass"}])
    result = diagnose_with(f"/usr/libexec/datacenter-gpu-manager-4/{worker}", f"echo '{passed}'")

    assert (result["busy"], [test["status"] for test in result["tests"]]) == (None, ["pass"])


def test_a_job_that_arrives_stops_the_diagnostics(diagnose_with):
    result = diagnose_with("python", "exec /bin/sleep 900")

    assert "python (pid 4121)" in result["busy"]


def test_a_dcgmi_that_cannot_start_says_why(diagnose_with):
    result = diagnose_with("", "echo 'libdcgm.so.4: cannot open shared object file' >&2; exit 127")

    assert "libdcgm.so.4" in result["reason"]
