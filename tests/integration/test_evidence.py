"""A failure through the real playbooks, from the run that finds it to the re-check that clears it."""

from lab.simulator import build
from support.runs import CONSOLE, PROJECT, play

QUICK = {"readiness_benchmark_profile": "quick"}
README = {"readiness_baseline": "reports/latest/report.json"}


def against(played):
    return {
        (name, it["check"])
        for name, node in played.report["nodes"].items()
        for it in node["findings"]
        if it["status"] in ("fail", "unknown")
    }


def test_what_fails_under_load_stays_out_until_it_is_repaired_and_retested(tmp_path):
    cluster = build(tmp_path / "cluster", 4, "a800", True, ["2:socket_fallback", "4:xid_under_load:3"])
    failures = {("node002", "benchmark.transport"), ("node004", "gpu.xid")}

    def run(*arguments, **variables):
        return play(cluster.inventory, *arguments, cwd=tmp_path, env=CONSOLE, **variables)

    first = run(**QUICK)
    assert (first.returncode, against(first)) == (2, failures), first.output
    assert first.output.index("Found FAIL benchmark.transport on node002") < first.output.index("== Report")
    assert "fatal:" not in first.output and "[ERROR]" not in first.output
    assert "benchmark.slowdown" in {it["check"] for it in first.report["nodes"]["node003"]["findings"]}

    unrepaired = run("--limit", "node002", **README, **QUICK)
    assert (unrepaired.returncode, against(unrepaired)) == (2, failures), unrepaired.output
    assert "\nChecked now: node002 is not ready.\nNOT READY (partial)" in unrepaired.output
    assert unrepaired.report["nodes"]["node002"]["checked_at"] == unrepaired.report["run"]["started_at"]

    assert run("--check", "--limit", "node001").returncode == 0
    latest = run(playbook=PROJECT / "diagnose_job.yml").folder
    assert (latest / "diagnosis.json").exists()
    assert (latest / "slurm_exclude").read_text() == "node[002,004]\n"

    build(tmp_path / "cluster", 4, "a800", True)
    repaired = run("--limit", "node002", "--skip-tags", "training", **QUICK)
    assert repaired.returncode == 0, repaired.output
    assert (repaired.folder / "hostfile").read_text().split()[::2] == ["node001", "node002", "node003"]
    assert "[WARNING]" not in repaired.output
