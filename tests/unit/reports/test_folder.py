"""A report folder that is lost after the run has started."""

import errno
import json
import tarfile
import tempfile
from pathlib import Path

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._report import stages, vendor_archive
from support.reports import read_report, sample_facts, summary_of
from support.runs import judged


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    facts = json.loads(sample_facts(tmp_path / "cluster", ["remap_failed"]))
    return judged({"gpu01": facts}, readiness_report_dir=str(tmp_path / "reports"), readiness_report_copy_host="keeper")


def written(run):
    decision = stages.write(run)
    assert (decision.error, list(decision.values["failing"])) == (None, ["gpu01"])
    assert summary_of(run).startswith("NOT READY: 1 not ready of 1")
    assert "No node was touched" not in summary_of(run)
    return decision.values


def test_a_folder_that_was_removed_is_made_again(run, tmp_path):
    assert not written(run)["is_misplaced"]
    assert read_report(tmp_path / "reports/latest")["verdict"] == "not_ready"


def test_the_report_goes_to_a_private_temporary_folder_and_on_to_the_keeper(run, tmp_path):
    (tmp_path / "reports").touch()
    values = written(run)
    folder = Path(values["folder"])
    assert (values["is_misplaced"], values["copy_host"]) == (True, "keeper")
    assert (read_report(folder)["verdict"], folder.parent.stat().st_mode & 0o777) == ("not_ready", 0o700)
    assert f"It is in {folder}" in summary_of(run)


def test_a_report_that_can_be_stored_nowhere_still_gives_its_verdict(run, tmp_path, monkeypatch):
    (tmp_path / "reports").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    values = written(run)
    assert (values["is_misplaced"], values["copy_host"], values["artifacts"]["verdict"]) == (True, None, "not_ready")
    assert summary_of(run).endswith("It is lost.")
    assert "report.html" not in summary_of(run)


def test_a_disk_that_fills_up_leaves_no_half_report_and_costs_no_evidence(run, tmp_path, monkeypatch):
    write = vendor_archive._write

    def write_unless_full(target, *rest):
        if tmp_path / "reports" in target.parents:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(target, *rest)

    monkeypatch.setattr(vendor_archive, "_write", write_unless_full)
    run.nodes["gpu01"].replies[vendor_archive.EVIDENCE.key()] = Reply(failure="failed", reason="what the node said")
    with tarfile.open(vendor_archive.path_in(Path(written(run)["folder"]), "gpu01")) as archive:
        assert any(b"what the node said" in archive.extractfile(it).read() for it in archive if it.isfile())
    assert list((tmp_path / "reports").iterdir()) == []


def test_a_latest_that_cannot_be_replaced_fails_the_run_and_keeps_the_report(run, tmp_path):
    (tmp_path / "reports/latest").mkdir(parents=True)
    values = written(run)
    assert values["is_misplaced"]
    assert {path.name for path in (tmp_path / "reports").iterdir()} == {"latest", Path(values["folder"]).name}
