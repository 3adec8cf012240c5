from xml.etree import ElementTree

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.cluster_size import require_known_size
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Node
from support.engine import new_run, validate
from support.reports import add_made_up_benchmarks, read_report, summary_of, write_report
from support.runs import problems

IN_WORKFLOW = {"awx_job_id": 2, "awx_workflow_job_id": 1}


def run_of(selected, left_out, **variables):
    return new_run({name: Node(name, validate(variables)) for name in selected}, list(left_out))


def test_a_slice_and_a_limit_run_but_a_count_that_is_too_small_does_not():
    require_known_size(run_of("a", "bcd", readiness_node_count="4"), IN_WORKFLOW)
    require_known_size(run_of("ac", "", readiness_node_count="4"), IN_WORKFLOW)
    with pytest.raises(UserError, match="readiness_node_count is 1, but the inventory has 4"):
        require_known_size(run_of("a", "bcd", readiness_node_count="1"), {})


def test_a_workflow_job_must_be_told_the_size():
    require_known_size(run_of("ac", ""), {"awx_job_id": 2})
    with pytest.raises(UserError, match="set readiness_node_count"):
        require_known_size(run_of("ac", ""), IN_WORKFLOW)


def test_a_slice_may_not_prune_the_firewall():
    require_known_size(run_of("ac", "", readiness_node_count=2, readiness_firewall_prune=True), {})
    with pytest.raises(UserError, match="would shut out the other nodes"):
        require_known_size(run_of("ac", "", readiness_node_count=4, readiness_firewall_prune=True), {})


def test_a_slice_says_in_every_file_that_it_is_a_part(fleet, tmp_path):
    elsewhere = {"check": "rdma.port_rate", "nodes": ["gpu07"], "reason": "cable on order"}
    run = fleet(2, readiness_node_count=8, readiness_waivers=[elsewhere])
    add_made_up_benchmarks(run)

    folder = write_report(run, tmp_path)

    assert summary_of(run).startswith("READY (partial): 2 ready, 6 in other parts of 8\nThis is one part")
    assert (read_report(folder)["partial"], read_report(folder)["node_count"]) == (True, 8)
    assert all("6 in other parts of 8" in (folder / name).read_text() for name in ("report.html", "summary.md"))
    assert ElementTree.parse(folder / "junit.xml").find("*[@name='other parts']/testcase/skipped") is not None
    assert problems(run) == set()


def test_slices_that_start_in_the_same_second_get_different_folders(fleet, tmp_path):
    run = fleet(1, readiness_node_count=2)

    assert write_report(run, tmp_path / "one").name != write_report(run, tmp_path / "other").name
