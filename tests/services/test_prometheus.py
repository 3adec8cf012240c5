"""The metrics, the rules and the dashboard, with the real promtool, node exporter and Prometheus."""

import datetime
import json
import subprocess
from pathlib import Path

import pytest
import yaml
from lab import services
from lab.namespace_hosts.host import wait_until
from support.reports import HOSTILE
from support.runs import PROJECT
from support.site import Site

RULES = PROJECT / "monitoring/alerts.yml"
FORGED = f'x"}} 1\ngpu_cluster_readiness_forged{{a="\\"}} 1\n# {HOSTILE}\\'


def promtool(*arguments, stdin=None):
    done = subprocess.run([services.PROMETHEUS / "promtool", *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """After a run with benchmarks, in which one node has failed on a part with a hostile name."""
    folder = tmp_path_factory.mktemp("site")
    site = Site(folder)
    site.now = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(minutes=10)
    site.variables.update(readiness_prometheus_dir=str(folder / "textfiles"), readiness_storage_paths=["/raid"])
    site.faults["gpu02"].add("fan_stopped")
    site.edits["gpu02"].append(lambda facts: facts["bmc"]["fans"][1].update(name=FORGED))
    site.run()
    return site


def test_promtool_accepts_the_metrics(site):
    text = (site.reports / "latest/metrics.prom").read_text()

    promtool("check", "metrics", stdin=text)
    assert all(f"_{name}_" in text for name in ("training", "storage", "rail_bandwidth", "node_collective"))


def test_the_rules_pass_their_unit_tests_and_each_has_one():
    tests = Path(__file__).with_name("alert_tests.yml")

    promtool("check", "rules", RULES)
    promtool("test", "rules", tests)
    cases = (it for group in yaml.safe_load(tests.read_text())["tests"] for it in group["alert_rule_test"])
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert {it["alertname"] for it in cases if it.get("exp_alerts")} == {it["alert"] for it in rules}


def test_prometheus_scrapes_them_and_every_query_of_the_dashboard_has_data(site, tmp_path):
    panels = json.loads((PROJECT / "monitoring/dashboard.json").read_text())["panels"]
    expressions = [target["expr"].replace("$instance", ".*") for panel in panels for target in panel["targets"]]

    with services.prometheus(tmp_path, site.variables["readiness_prometheus_dir"]) as query:
        site.watch()  # It has no benchmark's figure, and the panels must keep theirs.
        wait_until(lambda: query('gpu_cluster_readiness_nodes{status="audited"} == 3'), "the watch's metrics")

        assert [it["value"][1] for it in query("node_textfile_scrape_error")] == ["0"]
        assert len(expressions) > 10 and [it for it in expressions if not query(it)] == []
        (failure,) = (it["metric"] for it in query("gpu_cluster_readiness_check_failed"))
        assert (failure["node"], failure["check"]) == ("gpu02", "bmc.fans")
        assert failure["part"] == "".join(it if it.isprintable() else "\ufffd" for it in FORGED)
        assert query("gpu_cluster_readiness_forged") == []
        rates = {it["value"][1] for it in query("gpu_cluster_readiness_rail_link_bytes_per_second")}
        assert rates == {"25000000000"}  # 200 Gb/s
        wait_until(lambda: query('ALERTS{alertname="GpuNodeFailed", node="gpu02", alertstate="firing"}'), "the alert")
