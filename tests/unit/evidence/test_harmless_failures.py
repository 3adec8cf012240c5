"""A failure that cannot affect a measurement keeps a node from being ready, but not from being measured."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.evidence import harmless
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from support.site import Site

FIRMWARE = {"expect": {"rail_firmware_version": "20.39"}}
PROOFS = {"framework.verified", "benchmark.node_collective", "benchmark.rail_bandwidth", "benchmark.pool_collective"}


def flash(site, name, version):
    def edit(facts):
        for port in facts["rdma"]["ports"]:
            port["firmware_version"] = version

    site.edits[name].append(edit)


def passed(outcome, name):
    return {it["check"] for it in outcome.report["nodes"][name]["findings"] if it["status"] == "pass"}


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    for name in site.numbers:
        flash(site, name, "20.31.1014" if name == "gpu02" else "20.39.1002")
    return site


def test_they_are_checks_of_inspection():
    assert not [check for check in harmless.CHECKS if CATALOGUE.checks[check].needs_load]


def test_a_node_with_old_firmware_takes_every_benchmark_and_is_still_not_ready(site):
    outcome = site.run(**FIRMWARE)

    assert (outcome.statuses["gpu02"], outcome.against("gpu02")) == ("not_ready", {"node.as_ordered"})
    assert passed(outcome, "gpu02") >= PROOFS
    assert (outcome.hostfile, outcome.slurm_exclude, outcome.exits_0) == (["gpu01", "gpu03", "gpu04"], "gpu02", False)


def test_its_slow_rail_is_found_in_the_same_run(site):
    site.faults["gpu02"].add("slow_rail")

    outcome = site.run(**FIRMWARE)

    assert outcome.against("gpu02") == {"node.as_ordered", "benchmark.rail_bandwidth"}
    assert outcome.hostfile == ["gpu01", "gpu03", "gpu04"]


@pytest.mark.parametrize("fault", ["fan_stopped", "xid:3", "rail_degraded:mlx5_3"])
def test_any_other_failure_still_bars_the_load(site, fault):
    site.faults["gpu02"].add(fault)

    assert passed(site.run(**FIRMWARE), "gpu02").isdisjoint(PROOFS)


def test_a_missing_mount_bars_only_the_storage_test_and_a_later_waiver_does_not_replace_that(tmp_path):
    site = Site(tmp_path, 2)

    given, waivers = (
        {"expect": {"mounts": ["/absent"]}, "storage_paths": ["/raid"]},
        [{"check": "host.mounts", "reason": "later"}],
    )

    outcome = site.run(**given)

    assert outcome.against("gpu01") == {"host.mounts", "storage.runs"} and passed(outcome, "gpu01") >= PROOFS
    assert outcome.report["pools"].popitem()[1]["storage"] == []
    assert set(site.merge(outcome.folder, waivers=waivers).statuses.values()) == {"unproven"}
    assert set(site.run(**given, waivers=waivers).statuses.values()) == {"ready"}


def test_slow_nodes_with_old_firmware_are_no_excuse_for_another_slow_node(site):
    flash(site, "gpu03", "20.31.1014")
    site.numbers["gpu05"], site.faults["gpu05"], site.edits["gpu05"] = 5, set(), []
    for name in ("gpu02", "gpu03", "gpu04"):
        site.faults[name].add("all_gpus_lag")

    for outcome in (site.run(**FIRMWARE), site.recheck("gpu04", **FIRMWARE)):
        assert outcome.against("gpu04") == {"framework.matmul_speed"}
        assert outcome.hostfile == ["gpu01", "gpu05"]


def test_nor_are_they_in_a_soak(site):
    def fade(name, result, _started):
        for figures in result.soak.series.values() if result.soak and name != "gpu01" else ():
            figures["tflops"] = [0.8 * it for it in figures["tflops"]]

    flash(site, "gpu03", "20.31.1014")
    site.spoil = fade

    outcome = site.run(soak_s="10m", **FIRMWARE)

    assert outcome.against("gpu04") == {"soak.speed"} and outcome.hostfile == ["gpu01"]


def test_fast_nodes_with_old_firmware_still_show_that_another_is_slow(site):
    for name in ("gpu03", "gpu04"):
        flash(site, name, "20.31.1014")
    site.faults["gpu01"].add("all_gpus_lag")

    assert site.run(**FIRMWARE).against("gpu01") == {"framework.matmul_speed"}


def test_a_slow_group_that_cannot_be_narrowed_down_runs_again_without_the_node(site):
    site.faults["gpu02"].add("holds_back_groups")

    outcome = site.run(**FIRMWARE)

    assert outcome.hostfile == ["gpu01", "gpu03", "gpu04"]
    assert outcome.against("gpu02") == {"node.as_ordered", "benchmark.pool_collective"}


def test_and_if_another_node_is_the_cause_the_rest_do_not_pass(site):
    site.faults["gpu03"].add("holds_back_groups")

    assert "gpu03" not in site.run(**FIRMWARE).hostfile
