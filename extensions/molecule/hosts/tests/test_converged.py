"""The hosts that molecule has run the playbook on, as their real tools show them."""

import json

import pytest
from lab.namespace_hosts import firewalls, scenario
from support.runs import PROJECT


@pytest.fixture(scope="module")
def converged():
    return scenario.existing() or pytest.skip("only molecule converges these hosts: run `make test-hosts`")


def test_the_report_calls_the_nodes_live_and_audited(converged):
    report = json.loads((converged.folder / "reports/latest/report.json").read_text())
    assert report["verdict"] == "audited"
    assert [node["is_live"] for node in report["nodes"].values()] == [True, True]
    findings = [finding for node in report["nodes"].values() for finding in node["findings"]]
    assert {finding["status"] for finding in findings if finding["check"].startswith("firewall.")} == {"pass"}


def test_the_nodes_reach_each_other_until_they_are_restored_and_the_stranger_never_does(converged):
    first, second, stranger = converged.hosts
    assert firewalls.connects(first, second)
    assert firewalls.connects(second, first)
    assert firewalls.reached_by(stranger, [first, second]) == set()

    played = converged.play(playbook=PROJECT / "cluster_restore.yml")

    assert played.returncode == 0, played.output
    assert not firewalls.connects(first, second)
    assert not firewalls.connects(second, first)
    for node in (first, second):
        assert node.check_output("find /etc /run /var/lib -iname '*gpu?cluster*'") == ""
        assert node.run("grep -r gpu-cluster-peers /etc").rc == 1
