"""What the certificate says. test_html_in_a_browser.py has how it prints."""

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._options.typed import Expect
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import certificate, digest, order
from support.site import Site


def signed(outcome):
    return certificate.of(outcome.report, digest.problems(outcome.report))


def counts(outcome):
    return {it.title: (it.passed, it.failed, it.without_result) for it in signed(outcome).tested}


def test_everything_that_can_be_ordered_has_a_line():
    assert order.ITEMS.keys() == Expect.__annotations__.keys()
    assert {check for item in order.ITEMS.values() for check in item.checks} <= CATALOGUE.checks.keys()


def test_ordered_stands_beside_delivered_and_each_node_counts_once_in_each_test(tmp_path):
    site = Site(tmp_path, 5)
    site.faults.update(gpu02={"rail_degraded:mlx5_3"}, gpu03={"slow_rail"}, gpu05={"unreachable"})

    outcome = site.run(cluster_name="Hall B", node_count=6, expect={"rail_gbits_s": 200, "nvlink_count": 8})

    lines = {it.item: (it.ordered, it.delivered, it.is_amiss) for it in signed(outcome).order}
    assert signed(outcome).name == "Hall B"
    assert lines["Nodes"] == ("6", "4 inspected, of 5 in the inventory", True)
    assert lines["Rate of a rail, Gb/s"] == (
        "200",
        "Not accepted on 1 node. 200 on 3 nodes; 100 and 200 on 1 node",
        True,
    )
    assert lines["NVLinks of a GPU"] == ("8", "8 on 4 nodes", False)
    assert lines["Accelerators in a node"] == ("not stated", "8 on 4 nodes", False)
    assert counts(outcome)["Inspection"] == (3, 1, 2)
    assert counts(outcome)["Rail bandwidth and latency"] == (2, 1, 3)
    assert counts(outcome)["Soak"] == (0, 0, 6)
    assert signed(outcome).not_tested.lines[0] == "gpu05: everything (the node could not be reached)"
    assert "frameworks and the matrix product on gpu02: the node did not pass an earlier step" in [
        f"{it.subject} on {','.join(it.nodes)}: {it.detail}" for it in digest.not_tested(outcome.report)
    ]


def test_an_audit_after_a_good_run_claims_no_benchmark(tmp_path):
    site = Site(tmp_path, 2)
    assert signed(site.run()).statement == "Each node has passed every test that it needs."
    site.wait(hours=1)

    audit = site.run(check=True)

    assert "does not show that the cluster is ready" in signed(audit).statement
    assert [title for title, (passed, *_rest) in counts(audit).items() if passed] == ["Inspection"]
    assert "gpu[01-02]: all benchmarks (its run was an audit)" in signed(audit).not_tested.lines


def test_a_partial_result_and_a_waiver_are_in_the_statement(tmp_path):
    site = Site(tmp_path, 4)
    site.faults["gpu01"].add("ecc_off:1")

    result = signed(site.run("gpu01", "gpu02", waivers=[{"check": "gpu.ecc_mode", "reason": "wanted"}]))

    assert "except as waived below. No single run has tested the whole cluster" in result.statement
    assert result.waivers.lines == ["gpu.ecc_mode on gpu01: wanted"]
    assert result.order[0].is_amiss


def test_a_derived_pass_mark_says_so_wherever_it_is_shown(tmp_path):
    outcome = Site(tmp_path, 2).run()

    assert ", derived, not published)" in signed(outcome).figures.lines[0]
    assert ", derived, not published)" in outcome.summary
    assert ", derived, not published; for large messages" in (outcome.folder / "report.html").read_text()


def test_a_recheck_leads_with_its_node_and_links_the_archive_of_one_that_still_fails(tmp_path):
    site = Site(tmp_path, 4)
    site.faults.update(gpu02={"rail_down:mlx5_3"}, gpu03={"slow_rail"})
    first = site.run()
    site.faults["gpu02"].clear()
    site.wait(hours=1)

    again = site.recheck("gpu02")

    assert again.summary.split("\n")[1:3] == [
        "Checked now: gpu02 is ready.",
        "NOT READY (partial): 3 ready, 1 not ready of 4",
    ]
    assert f'href="../{first.folder.name}/vendor/gpu03.tar.gz"' in (again.folder / "report.html").read_text()
