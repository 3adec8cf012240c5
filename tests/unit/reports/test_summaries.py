"""The console, Markdown and JUnit."""

from xml.etree import ElementTree

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.busy import Busy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import Finding, Remedy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Change
from support.reports import add_made_up_benchmarks, lose_contact, summary_of, write_report


def broken_sixteen(fleet):
    run = fleet(16, {3: "rail_degraded:mlx5_3", 4: "rail_degraded:mlx5_3"})
    lose_contact(run.nodes["gpu15"])
    judge_facts(run)
    add_made_up_benchmarks(run)
    return run


def test_the_console_gives_the_verdict_then_each_problem_once(fleet, tmp_path):
    run = broken_sixteen(fleet)
    write_report(run, tmp_path)

    lines = summary_of(run).splitlines()

    assert lines[0] == "NOT READY: 13 ready, 2 not ready, 1 unreachable of 16"
    assert lines[1].startswith("Not live machines")
    at = lines.index("FAIL rdma.port_rate on 2 nodes")
    assert lines[at + 1] == "  gpu[03-04] mlx5_3: 200 Gb/s; expected 400 Gb/s"
    assert lines[at + 2].startswith("  Reseat: ")


def test_the_console_fits_a_screen_however_much_is_wrong(fleet, tmp_path):
    run = fleet(40)
    for number, node in enumerate(run.nodes.values()):
        remedy = Remedy("reset", "reboot it. " * 50)
        node.add(*(Finding(f"custom.c{it}", "fail", "GPU0", f"{number} " * 90, 0, "x", remedy) for it in range(70)))
    write_report(run, tmp_path)

    *lines, _path = summary_of(run).splitlines()

    assert len(lines) < 50
    assert max(map(len, lines)) <= 120
    shown = sum(line.startswith("FAIL") for line in lines)
    assert f"... and {70 - shown} more problems in the report" in lines


def test_under_check_a_pending_change_is_told_once(fleet, tmp_path):
    run = fleet(3, check_mode=True)
    for node in run.nodes.values():
        node.pending_changes = [Change("gpu_persistence", f"GPU{index}", "off", "on") for index in range(8)]
        node.add(Finding("custom.persistence", "warn", None, "off", "on", "x", Remedy("rerun", "run it.")))
    write_report(run, tmp_path)

    summary = summary_of(run)

    assert summary.startswith("AUDITED: 3 audited of 3\n")
    assert "  gpu_persistence on gpu[01-03]: GPU[0-7]: off \u2192 on\n" in summary
    assert "custom.persistence" not in summary


def test_the_headline_says_when_nodes_were_left_out(fleet, tmp_path):
    run = fleet(1)
    run.not_selected = ["gpu02", "gpu03"]
    write_report(run, tmp_path)

    assert summary_of(run).startswith("AUDITED (partial): 1 audited, 2 not selected of 3\n")
    assert "Left out by --limit: gpu[02-03]." in summary_of(run)


def test_the_markdown_has_a_table_for_each_problem(fleet, tmp_path):
    text = (write_report(broken_sixteen(fleet), tmp_path) / "summary.md").read_text()

    assert text.startswith("# NOT READY: 13 ready, 2 not ready, 1 unreachable of 16\n")
    assert "\n| gpu[03-04] mlx5_3 | 200 Gb/s | 400 Gb/s |\n" in text


def test_junit_fails_exactly_the_nodes_that_are_not_good(fleet, tmp_path):
    waiver = {"check": "rdma.port_rate", "nodes": ["gpu03"], "reason": "cable on order"}
    run = fleet(5, {2: "rail_degraded", 3: "rail_degraded", 4: "old_firmware"}, readiness_waivers=[waiver])
    run.nodes["gpu05"].mark_busy(Busy("work", "a job runs"))

    suites = ElementTree.parse(write_report(run, tmp_path) / "junit.xml").getroot()

    bad = {
        (it.get("classname"), it.get("name")) for kind in ("failure", "error") for it in suites.findall(f".//{kind}/..")
    }
    assert bad == {("gpu02", "status"), ("gpu02", "rdma.port_rate mlx5_0"), ("gpu05", "status")}
    assert (suites.get("failures"), suites.get("errors")) == ("2", "1")
    assert int(suites.get("tests")) == len(suites.findall(".//testcase"))
    assert "cable on order" in suites.find("*[@name='gpu03']/*[@name='rdma.port_rate mlx5_0']/skipped").get("message")
    assert "28.31.1014" in suites.findtext("*[@name='gpu04']/*/system-out")


def test_each_case_is_followed_by_its_own_remedy(fleet, tmp_path):
    run = fleet(6)
    for number, node in enumerate(run.nodes.values()):
        tool = "perftest" if number == 5 else "nccl-tests"
        node.add(
            Finding(
                "custom.tools", "fail", tool, f"missing {number}", "there", "x", Remedy("configure", f"add {tool}.")
            )
        )

    folder = write_report(run, tmp_path)

    assert "  gpu06 perftest: missing 5; expected there\n  Configure: add perftest.\n" in summary_of(run)
    assert "  and more on gpu[02-05]\n  Configure: add nccl-tests.\n" in summary_of(run)
    assert "| gpu06 perftest | missing 5 | there |\n\nConfigure: add perftest." in (folder / "summary.md").read_text()


def test_not_tested_is_whole_and_has_unreachable_nodes_and_skipped_framework_checks(fleet, tmp_path):
    run = broken_sixteen(fleet)
    run.nodes["gpu01"].add(Finding("framework.linear_algebra", "not_applicable", "pytorch eigh_float64", "not offered"))
    write_report(run, tmp_path)

    assert "\nNot tested:\n  gpu15: everything\n" in summary_of(run)
    assert "\n  gpu01: framework.linear_algebra pytorch eigh_float64\n" in summary_of(run)
