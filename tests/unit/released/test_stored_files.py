"""Files that release 1.0.0 wrote on simulated nodes. Never regenerate them: users keep theirs.

Only the folder of the simulated cluster was renamed in them. In report.json, node002 has Xid 119, node003 falls back to
TCP, and node004 has a waived slow link that holds back its ring. small_report.json is older than the release.
"""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base import paths
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base import clock
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._diagnosis import presentation
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._store import deltas, json_file
from lab.simulator import build
from support.settings import configure, restore
from support.site import Site

HERE = Path(__file__).parent
WAIVER = {"check": "rdma.port_rate", "nodes": ["node004"], "reason": "a new cable is on order"}
STATUSES = ["ready", "not_ready", "not_ready", "not_ready", "ready"]


def stored(name):
    return json.loads((HERE / name).read_text())


def facts_in(report, name):
    record = report["nodes"][name]
    like = record["facts_like"]
    return deltas.restore(report["nodes"][like]["facts"], record["facts"]) if like else record["facts"]


def unlocked(facts):
    """They were read while that run held the node."""
    facts["activity"]["lease"] = None
    return facts


def site_of(report, folder):
    """An hour later, and as the report left it."""
    site = Site(folder)
    site.numbers = {name: int(name[-3:]) for name in report["nodes"]}
    site.faults = {name: set() for name in site.numbers}
    site.facts = lambda name: unlocked(json.loads(json.dumps(facts_in(report, name))))
    site.variables["readiness_waivers"] = [WAIVER]
    site.now = clock.parsed(report["run"]["finished_at"])
    site.wait(hours=1)
    return site


def is_part_of(old, new):
    if isinstance(old, dict):
        return all(key in new and is_part_of(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) <= len(new) and all(map(is_part_of, old, new))
    return old == new


def test_a_report_serves_as_baseline_and_loses_nothing(tmp_path):
    then = stored("report.json")
    last = list(then["nodes"])[-1]

    now = site_of(then, tmp_path).run(last, check=True, baseline=str(HERE / "report.json")).report

    for report in (then, now):
        jsonschema.validate(report, json.loads(json_file.SCHEMA_PATH.read_text()))
    for node in then["nodes"].keys() - {last}:
        for key in ("checked_at", "findings", "changes", "not_tested", "measurements", "parts", "networks"):
            assert is_part_of(then["nodes"][node][key], now["nodes"][node][key]), (node, key)
        assert is_part_of(facts_in(then, node), facts_in(now, node))
    assert is_part_of(then["suspects"], now["suspects"])


def test_a_report_from_before_the_release_is_refused_with_the_reason():
    with pytest.raises(json_file.UnusableReport, match="the report has no node_count"):
        json_file.read(HERE / "small_report.json")


def test_a_report_merges_to_the_same_statuses(tmp_path):
    merged = site_of(stored("report.json"), tmp_path).merge(HERE / "report.json")

    assert list(merged.statuses.values()) == STATUSES
    assert ", derived, not published)" in merged.summary


def test_its_failures_stand_in_its_folder_until_they_are_retested(tmp_path):
    site = site_of(stored("report.json"), tmp_path)
    (site.reports / "2026-12-30T024318Z-f214472a").mkdir(parents=True)
    shutil.copy(HERE / "report.json", site.reports / "2026-12-30T024318Z-f214472a")

    assert list(site.run("node003", check=True).statuses.values()) == STATUSES
    assert site.run(check=True).against("node004") == {"benchmark.pair_collective"}
    assert site.run("node003").statuses["node003"] == "ready"


def test_a_node_record_restores_every_setting(tmp_path):
    cluster = build(tmp_path / "cluster", 5, "a800")
    before = cluster.snapshot()
    configure(cluster)
    shutil.copy(HERE / "record.json", f"{cluster.roots['node001']}{paths.RECORD}")

    summary = restore(cluster)

    assert summary.startswith("RESTORED: 5 of 5"), summary
    assert all(setting in summary for setting in stored("record.json")["settings"])
    assert cluster.snapshot() == before


def test_a_diagnosis_still_gives_its_pages():
    diagnosis = stored("diagnosis.json")

    assert "ROOT: rank 15 on gpu01" in presentation.summary(diagnosis)
    assert "KeyError: &#39;labels&#39;" in presentation.page(diagnosis)
