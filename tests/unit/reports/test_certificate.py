"""What the certificate says. test_html_in_a_browser.py has how it prints."""

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect import expectation
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._options.typed import Expect
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import certificate, coverage, digest, order
from support.site import Site


def signed(outcome):
    return certificate.of(outcome.report, digest.problems(outcome.report))


def counts(outcome):
    return {it.title: (it.passed, it.failed, it.without_result) for it in signed(outcome).tested}


def test_everything_that_can_be_ordered_has_a_line():
    assert order.ITEMS.keys() == Expect.__annotations__.keys()
    assert {*expectation.OWN_CHECKS, *expectation.DECLARED_VALUES} == order.ITEMS.keys()
    assert CATALOGUE.checks.keys() >= expectation.ORDER_CHECKS


def test_ordered_stands_beside_delivered_and_each_node_counts_once_in_each_test(tmp_path):
    site = Site(tmp_path, 5)
    site.faults.update(gpu02={"rail_degraded:mlx5_3"}, gpu03={"slow_rail"}, gpu05={"unreachable"})

    outcome = site.run(cluster_name="Hall B", node_count=6, expect={"rail_gbits_s": 200, "nvlink_count": 8})

    lines = {it.item: (it.ordered, it.delivered, it.is_amiss) for it in signed(outcome).order}
    assert signed(outcome).name == "Hall B"
    assert lines["Nodes"] == ("6", "4 inspected, of 5 in the inventory", True)
    assert lines["Rate of a rail, Gb/s"] == (
        "200",
        "Its check does not pass on 1 node. Inspection found 200 on 3 nodes; 100 and 200 on 1 node",
        True,
    )
    assert lines["NVLinks of a GPU"] == ("8", "8 on 4 nodes", False)
    assert lines["Accelerators in a node"] == ("not stated", "8 on 4 nodes", False)
    assert counts(outcome)["Inspection"] == (3, 1, 2)
    assert counts(outcome)["Transfers over each rail"] == (2, 1, 3)
    assert counts(outcome)["Soak"] == (0, 0, 6)
    assert signed(outcome).not_tested.lines[0] == "gpu05: everything (the node could not be reached)"
    assert "frameworks and the matrix product on gpu02: the node did not pass an earlier step" in [
        f"{it.subject} on {','.join(it.nodes)}: {it.detail}" for it in digest.not_tested(outcome.report)
    ]


def test_a_ready_cluster_with_a_warning_is_not_said_to_have_simply_passed(tmp_path):
    site = Site(tmp_path, 3)
    site.edits["gpu02"].append(lambda facts: facts["host"].update(kernel="6.8.0-1"))

    assert signed(site.run()).statement.endswith("every test that it needs, with the warnings listed below.")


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


def test_a_test_without_a_clear_result_has_still_run(tmp_path):
    site = Site(tmp_path, 2)
    site.faults["gpu01"].add("slow_rail")

    lines = {it.title: it for it in signed(site.run()).tested}

    rails = lines["Transfers over each rail"]
    assert (rails.passed, rails.without_result, rails.duration) == (0, 2, "not recorded")
    assert lines["Soak"].duration == "not run"


def test_what_the_load_broke_counts_against_health(tmp_path):
    site = Site(tmp_path)
    site.faults["gpu02"].add("under_load:xid:3")
    of_tests = {it.id for it in CATALOGUE.checks.values() if it.needs_load} - {"fabric.port_errors"}

    found = counts(site.run())

    assert (found["Health after the load"], found["Training job"]) == ((3, 1, 0), (4, 0, 0))
    assert {it for it in of_tests if it.partition(".")[0] in coverage.HARDWARE_AREAS} == coverage.UNDER_LOAD


def test_a_run_between_cpus_passes_no_test_of_the_accelerators(tmp_path):
    found = counts(Site(tmp_path, 2).run(torch_device_type="cpu", launcher="torch", soak_s=600))

    assert [
        found[it][0] for it in ("Collective within each node", "Collectives across nodes", "Soak", "Training job")
    ] == [0] * 4


def test_nodes_that_were_left_out_are_not_counted_as_tested(tmp_path):
    site = Site(tmp_path)
    site.run()
    site.wait(days=30)

    outcome = site.run("gpu01", "gpu02")

    assert counts(outcome)["Inspection"] == (2, 0, 2)
    assert signed(outcome).order[0].delivered == "2 inspected, of 4 in the inventory"


def test_an_order_that_has_changed_is_held_against_the_earlier_results_too(tmp_path):
    site = Site(tmp_path)
    site.run()
    site.wait(hours=1)
    for name in ("gpu01", "gpu02", "gpu03"):
        site.edits[name].append(lambda facts: facts["host"].update(kernel="6.8.0-99-generic"))

    result = signed(site.recheck("gpu01", "gpu02", partner="gpu03", expect={"kernel_version": "6.8"}))

    assert (result.order[1].item, result.order[1].is_amiss) == ("Kernel", True)
    assert result.statement.endswith("Not all nodes are as ordered.")
