"""The phases of a run, what is told as it is found, and the bar's arithmetic."""

import re
from unittest import mock

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.lines import shortened
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._console.bar import Step
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import phases
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import Finding, Remedy
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Decision
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play import announcing
from support.reports import HOSTILE, fleet_facts, sample_facts
from support.runs import PROJECT, judged

RESET = Remedy("reset", "reset it.")


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    return sample_facts(tmp_path_factory.mktemp("sample"))


def told(run, stage="dcgm.judge"):
    with mock.patch.multiple(announcing, judges_readiness=bool, stage_named=lambda _name: lambda _run: Decision()):
        return announcing.take_stage(stage, [], run).message.splitlines()


def test_each_phase_begins_at_a_stage_that_a_role_has():
    named = {it for path in PROJECT.glob("roles/*/tasks/*.yml") for it in re.findall(r"stage: (\S+)", path.read_text())}

    assert phases.BEGUN_BY.keys() <= named
    assert set(phases.BEGUN_BY.values()) == phases.TITLES.keys()


def test_a_phase_lasts_until_the_next_begins():
    timing = phases.Timing()
    for now, stage in enumerate(
        ("ping.plan", "ping.judge", "rdma.begin", "rdma.next_round", "soak.begin", "soak.recover")
    ):
        timing.note(stage, 10 * now)

    assert timing.seconds == {"rails": 40, "soak": 10}


def test_a_problem_is_told_once_and_neither_a_waived_nor_a_pending_one(facts):
    run = judged(dict(fleet_facts(3, facts)), readiness_waivers=[{"check": "gpu.mig", "reason": "wanted"}])
    for name in ("gpu01", "gpu02"):
        run.nodes[name].add(Finding("gpu.xid", "fail", "GPU3", "Xid 79", "none", "x", RESET))
    run.nodes["gpu03"].add(Finding("gpu.mig", "fail", None, "on", "off", "x", RESET))
    run.nodes["gpu03"].add(Finding("settings.memlock", "warn", None, "64", "all", "x", Remedy("rerun", "run it.")))

    assert told(run) == ["Found FAIL gpu.xid on gpu[01-02] GPU3: Xid 79"]
    assert told(run) == []
    run.nodes["gpu03"].add(Finding("gpu.xid", "fail", "GPU0", "Xid 48", "none", "x", RESET))
    assert told(run) == ["Found FAIL gpu.xid on gpu03 GPU0: Xid 48"]


def test_what_is_told_is_short_masked_and_only_text(facts):
    secret = "correct horse battery staple " * 4
    run = judged(dict(fleet_facts(1, facts)), readiness_nccl_env={"HF_TOKEN": secret.strip()})
    run.nodes["gpu01"].add(Finding("custom.a", "fail", None, f"said {secret}", 0, "x", RESET))
    run.nodes["gpu01"].add(
        *(Finding(f"custom.b{it}", "fail", None, f"\nREADY {HOSTILE}", 0, "x", RESET) for it in range(20))
    )

    lines = told(run)

    assert (len(lines), lines[-1]) == (8, "Found 14 more problems.")
    assert all(line.startswith("Found ") and len(line) <= 120 and line.isprintable() for line in lines)
    assert "horse" not in lines[0]


@pytest.mark.parametrize(
    ("step", "text"),
    [
        (Step(0, takes_s=100), "[#####---------------]  25% about 0:01:15 left in this step"),
        (Step(0, takes_s=20), "[###################-]  99% 0:00:25 so far, longer than expected"),
        (Step(0, calls=10, answers=2), "[####----------------]  20% about 0:01:40 left in this step"),
        (Step(0, calls=10), "[--------------------]   0%"),
    ],
)
def test_the_bar_after_25_seconds(step, text):
    assert step.text(25) == text


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("it fits into twenty.", "it fits into twenty."),
        ("copies and the vote, training", "copies and the ..."),
        ("gpu[01,03,05,07,09,11]", "gpu[01,03,05,07 ..."),
        ("x" * 30, "x" * 16 + " ..."),
    ],
)
def test_a_line_is_not_cut_within_a_word_or_a_number(text, short):
    assert shortened(text, 20) == short
