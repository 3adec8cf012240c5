"""Reports that have passed through a tool which writes times and numbers its own way."""

import datetime
import json
import re

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base import clock
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._store import json_file
from support.parts import Merged, pod_facts, write_part


def rewrite(folder, spell):
    path = folder / "report.json"
    path.write_text(re.sub(r'(?<=_at": ")[^"]+', lambda time: spell(clock.parsed(time[0])), path.read_text()))
    return path


def in_zone(hours):
    return lambda time: time.astimezone(datetime.timezone(datetime.timedelta(hours=hours))).isoformat(
        " ", "milliseconds"
    )


@pytest.mark.parametrize("spell", [in_zone(5.5), lambda time: f"{time:%Y%m%dT%H%M%SZ}"])
def test_it_reads_as_the_report_that_was_written(sample, tmp_path, spell):
    folder = write_part(tmp_path, pod_facts((1, 2), sample()))
    written = json_file.read(folder / "report.json")

    assert json_file.read(rewrite(folder, spell)) == written


def test_every_time_of_a_merge_is_respelled(sample, tmp_path):
    part = write_part(tmp_path / "a", pod_facts((1, 2), sample()))
    path = Merged([part], tmp_path / "merged").folder / "report.json"
    report = json.loads(path.read_text())
    report["nodes"]["gpu01"]["findings"][0]["seen_at"] = report["run"]["started_at"]
    path.write_text(json.dumps(report))

    assert json_file.read(rewrite(path.parent, in_zone(-3))) == report


def test_the_later_result_wins_although_its_text_sorts_first(sample, tmp_path):
    passed = write_part(tmp_path / "a", pod_facts((1,), sample()), hours_ago=2)
    failed = write_part(tmp_path / "b", pod_facts((1,), sample("rail_down")))

    merged = Merged([rewrite(passed, in_zone(8)), rewrite(failed, in_zone(-8))], tmp_path / "merged")

    assert merged.statuses() == ["not_ready"]
    assert clock.parsed(merged.report["nodes"]["gpu01"]["checked_at"]) <= clock.now()


def test_whole_numbers_may_have_a_point(sample, tmp_path):
    path = write_part(tmp_path, pod_facts((1, 2), sample())) / "report.json"
    written = json_file.read(path)
    path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))

    assert json_file.read(path) == written
    assert Merged([path], tmp_path / "merged").statuses() == ["ready", "ready"]


def test_a_time_without_a_zone_is_refused(sample, tmp_path):
    path = rewrite(write_part(tmp_path, pod_facts((1,), sample())), lambda time: f"{time:%Y-%m-%dT%H:%M:%S}")

    with pytest.raises(json_file.UnusableReport, match=r"started_at is .*, which has no time zone"):
        json_file.read(path)
