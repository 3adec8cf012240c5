import json

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.nvidia import dcgm
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._stages import dcgm as stage
from lab.simulator import build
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
