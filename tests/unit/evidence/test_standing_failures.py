"""A failure stands until the same test passes on that node."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.nccl_log import (
    NVLS_FAILED,
    NVLS_ON,
    HostLog,
)
from support.site import Site

OTHERS = ["gpu01", "gpu03", "gpu04"]
UNDER_LOAD = {
    "socket_fallback": "benchmark.transport",
    "slow_gpu": "framework.matmul_speed",
    "slow_rail": "benchmark.rail_bandwidth",
    # These two show only beside the pool's other nodes.
    "all_gpus_lag": "framework.matmul_speed",
    "slow_ring": "benchmark.pair_collective",
}


def test_a_healthy_site_is_ready_every_time(site):
    for outcome in (site.run(), site.run(), site.recheck("gpu02"), site.run("gpu03")):
        assert (outcome.exits_0, set(outcome.statuses.values())) == (True, {"ready"}), outcome.summary
        assert "WARN" not in outcome.summary


@pytest.mark.parametrize(("fault", "check"), UNDER_LOAD.items())
def test_nothing_but_a_repair_and_the_same_test_clears_a_failure(site, fault, check):
    site.faults["gpu02"] = {fault}
    first = site.run()

    later = [site.recheck("gpu02"), site.run(check=True), site.recheck("gpu02", check=True), site.run("gpu02")]
    site.faults["gpu02"] = set()
    later += [site.run(check=True), site.merge(site.reports)]

    for outcome in (first, *later):
        assert (outcome.exits_0, outcome.hostfile, outcome.slurm_exclude) == (False, OTHERS, "gpu02"), outcome.summary
        assert (outcome.statuses["gpu02"], check in outcome.against("gpu02")) == ("not_ready", True)
    repaired = site.recheck("gpu02")
    assert (repaired.exits_0, repaired.statuses["gpu02"], repaired.slurm_exclude) == (True, "ready", "")


def test_a_run_on_other_nodes_keeps_what_stands_and_is_judged_by_its_own_nodes(site):
    site.faults.update(gpu02={"slow_gpu"}, gpu03={"xid:3"})
    first = site.run()

    outcome = site.run("gpu01", check=True)

    assert (outcome.exits_0, outcome.report["verdict"], outcome.report["baseline"]) == (True, "audited", None)
    assert outcome.report["counts"] == {"audited": 1, "not_selected": 3}
    assert (outcome.hostfile, outcome.slurm_exclude) == (["gpu01", "gpu04"], "gpu[02-03]")
    assert outcome.report["suspects"] == first.report["suspects"] != []
    assert "as last known: 1 ready, 2 not ready (gpu[02-03])" in outcome.summary
    assert 'failures="0" errors="0"' in (outcome.folder / "junit.xml").read_text().splitlines()[1]


def test_a_diagnosis_leaves_the_clusters_files_in_latest(site):
    site.faults["gpu02"] = {"slow_gpu"}
    first = site.run()

    site.diagnose()
    site.diagnose()

    for name in ("report.json", "hostfile", "nccl.env", "slurm_exclude", "vendor/gpu02.tar.gz"):
        assert (site.reports / "latest" / name).read_bytes() == (first.folder / name).read_bytes()
    assert (site.reports / "latest/diagnosis.json").exists()
    assert site.run(check=True).hostfile == OTHERS
    assert len(site.merge(site.reports).report["merge"]["parts"]) == 2


def test_an_older_baseline_or_part_does_not_undo_a_newer_failure(site):
    good = site.run().folder
    site.faults["gpu02"] = {"slow_gpu"}
    site.run()

    for outcome in (site.run("gpu01", baseline=str(good)), site.run(check=True, baseline=str(good)), site.merge(good)):
        assert (outcome.exits_0, outcome.hostfile) == (False, OTHERS)


def test_an_older_baseline_or_part_does_not_bring_back_what_was_disproved(site):
    site.faults["gpu02"] = {"slow_gpu"}
    bad = site.run().folder
    site.faults["gpu02"] = set()
    site.run()
    audit = site.run(check=True).folder

    assert site.run(check=True, baseline=str(bad)).exits_0
    assert site.merge(bad, audit).exits_0


def test_runs_that_overlapped_are_both_heard(site, tmp_path):
    site.faults.update(gpu01={"slow_gpu"}, gpu04={"slow_gpu"})
    site.run("gpu01", "gpu02")
    unaware = site.run("gpu03", "gpu04", report_dir=str(tmp_path / "elsewhere")).folder
    unaware.rename(site.reports / unaware.name)

    assert site.run(check=True).hostfile == ["gpu02", "gpu03"]


def test_latest_shows_what_another_run_found_while_this_one_was_at_work(site, tmp_path):
    site.run()
    other = Site(tmp_path)
    other.faults["gpu04"], other.now = {"slow_gpu"}, site.now
    other.wait(minutes=5)
    site.meanwhile = lambda: other.run("gpu03", "gpu04")

    assert site.run("gpu01", "gpu02").slurm_exclude == "gpu04"


def test_a_node_that_was_out_of_the_inventory_for_a_while_keeps_its_failure(site):
    site.faults["gpu04"] = {"slow_gpu"}
    site.run()
    del site.numbers["gpu04"]
    assert site.run().exits_0 and site.run().exits_0
    site.numbers["gpu04"] = 4

    assert site.run(check=True).slurm_exclude == "gpu04"


@pytest.mark.parametrize("meanwhile", ["nothing", "left out", "unreachable"])
def test_a_failure_follows_its_machine_to_a_new_name(site, meanwhile):
    site.faults["gpu04"] = {"slow_gpu"}
    site.run()
    for state in (site.numbers, site.faults, site.edits):
        state["spare"] = state.pop("gpu04")
    if meanwhile != "nothing":
        site.faults["spare"] = {"unreachable"}
        site.run(*["gpu01"] * (meanwhile == "left out"), check=True)
        site.faults["spare"] = set()

    assert site.run(check=True).against("spare") == {"framework.matmul_speed"}


def test_being_unreachable_or_busy_clears_nothing(site):
    site.faults["gpu02"] = {"slow_gpu"}
    site.run()
    for state, status in (("unreachable", "unreachable"), ("busy", "not_ready")):
        site.faults["gpu02"] = {state}
        assert site.run().statuses["gpu02"] == status
    site.faults["gpu02"] = set()

    assert site.run(check=True).against("gpu02") == {"framework.matmul_speed"}


def test_none_starts_afresh_for_the_selected_nodes_only(site):
    site.faults.update(gpu02={"slow_gpu"}, gpu03={"slow_gpu"})
    site.run()

    afresh = site.run("gpu02", check=True, baseline="None")

    assert (afresh.exits_0, afresh.report["baseline"], afresh.slurm_exclude) == (True, None, "gpu03")
    assert site.run(check=True).slurm_exclude == "gpu03"


@pytest.mark.parametrize("fault", ["under_load:xid:3", "under_load:sxid"])
def test_an_error_that_the_load_brings_out_fails_the_node_and_outlives_a_reboot(site, fault):
    site.faults["gpu02"] = {fault}
    check = "gpu.sxid" if "sxid" in fault else "gpu.xid"

    first = site.run()
    site.faults["gpu02"] = {fault}

    assert (first.against("gpu02"), first.hostfile) == ({check}, OTHERS)
    assert [it["check"] for it in first.report["suspects"]] == [check]
    assert check in site.run(check=True).against("gpu02")
    assert check in site.merge(first.folder, baseline="none").against("gpu02")


def test_a_failed_soak_is_repeated_and_a_shorter_one_does_not_clear_it(site):
    site.faults["gpu02"] = {"wrong_in_a_soak"}
    assert "benchmark.wrong_values" in site.run(soak_s=600).against("gpu02")

    short = site.run(soak_s=30)
    site.faults["gpu02"] = set()
    repeated = site.run()

    assert "stands on gpu02 until this passes there: a soak of 600 s" in short.summary
    assert (repeated.exits_0, max(repeated.soaks_s)) == (True, 600)
    assert not site.run().soaks_s


@pytest.mark.parametrize("fault", ["wrong_in_a_soak", "wrong_across_nodes", "socket_fallback", "slow_to:gpu01"])
def test_collectives_between_cpus_clear_nothing_that_the_accelerators_failed(site, fault):
    site.faults["gpu02"] = {fault}
    failed = site.run(soak_s=600).against("gpu02")
    site.faults["gpu02"] = set()

    on_cpus = site.run(soak_s=600, launcher="torch", torch_device_type="cpu")

    assert failed and failed <= on_cpus.against("gpu02") and on_cpus.soaks_s
    assert site.run().exits_0


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("silent_corruption", "benchmark.vote"),
        ("slow_in_training", "training.speed"),
        ("high_latency", "benchmark.rail_latency"),
    ],
)
def test_a_quick_run_repeats_the_thorough_test_that_a_node_has_failed(site, fault, check):
    site.faults["gpu02"] = {fault}
    assert site.run().against("gpu02") == {check}
    assert site.run("gpu02", benchmark_profile="quick").against("gpu02") == {check}

    site.faults["gpu02"] = set()
    assert site.run(check=True).against("gpu02") == {check}
    assert site.run("gpu02", benchmark_profile="quick").statuses["gpu02"] == "ready"


def test_a_failed_level_of_dcgm_is_repeated(tmp_path):
    site = Site(tmp_path, 2, "h100")
    site.faults["gpu02"] = {"dcgm_level_3"}

    assert [site.run(**it).against("gpu02") for it in ({"dcgm_level": 3}, {}, {"dcgm_level": 1})] == [{"gpu.dcgm"}] * 3
    site.faults["gpu02"] = {"dcgm_skips_memory"}
    assert [site.run().statuses["gpu02"] for _ in range(2)] == ["not_ready"] * 2
    site.faults["gpu02"] = set()
    assert site.run().exits_0


def test_a_pair_does_not_clear_what_failed_only_in_a_larger_group(tmp_path):
    site = Site(tmp_path, 8)
    site.faults["gpu02"] = {"holds_back_groups"}
    assert "benchmark.pool_collective" in site.run().against("gpu02")

    assert "the collective across nodes in a group of about" in site.recheck("gpu02").summary
    assert site.latest().statuses["gpu02"] == "not_ready"
    site.faults["gpu02"] = set()
    assert site.run().exits_0


def test_a_failed_path_is_repeated_between_the_same_two_nodes(tmp_path):
    site = Site(tmp_path, 6)
    site.faults["gpu03"] = {"cut_from:gpu04"}
    assert site.run().slurm_exclude == "gpu[03-04]"

    assert site.recheck("gpu03", partner="gpu01").slurm_exclude == "gpu[03-04]"
    assert site.recheck("gpu03").slurm_exclude == "gpu[03-04]"
    site.faults["gpu03"] = set()
    repaired = site.recheck("gpu03")

    assert (repaired.report["baseline"]["partners"], repaired.slurm_exclude) == (["gpu04"], ""), repaired.summary


@pytest.mark.parametrize(("size", "other"), [(4, "gpu03"), (3, "gpu01")])
def test_a_path_that_held_back_the_pool_is_cleared_only_between_its_ends(tmp_path, size, other):
    site, ends = Site(tmp_path, size), sorted(["gpu02", other])
    site.faults["gpu02"] = {f"slow_to:{other}"}
    healthy = [name for name in site.numbers if name not in ends]

    outcomes = [site.run(), *(site.recheck(name) for name in ends), site.recheck("gpu02", partner=healthy[0])]
    for outcome in (*outcomes, site.recheck("gpu02", benchmark_profile="quick"), site.run()):
        assert (outcome.hostfile, {outcome.statuses[name] for name in ends}) == (healthy, {"unproven"}), outcome.summary
    site.faults["gpu02"] = set()
    repaired = site.recheck(*ends)
    assert repaired.hostfile == list(site.numbers), repaired.summary


def test_turning_nvlink_sharp_off_clears_no_failure_and_fails_no_pool(tmp_path):
    site, off = Site(tmp_path, 3, "h100"), {"NCCL_NVLS_ENABLE": "0"}
    site.logs = {name: HostLog(None, True, None, NVLS_ON) for name in site.numbers}
    site.logs["gpu02"].nvls = NVLS_FAILED
    assert "benchmark.nvlink_sharp" in site.run().against("gpu02")
    site.faults["gpu03"] = {"busy"}

    for outcome in (site.run(nccl_env=off), site.run(nccl_env=off)):
        assert ["benchmark.nvlink_sharp" in outcome.against(name) for name in ("gpu01", "gpu02")] == [False, True]
    site.logs["gpu02"].nvls = NVLS_ON
    assert not site.run().against("gpu02")


def test_an_audit_keeps_the_gid_pin_that_the_benchmarks_nccl_needs(tmp_path):
    site = Site(tmp_path, 2, "l40s")
    site.logs = {name: HostLog("2.18.5+cuda12.2", True) for name in site.numbers}
    outcomes = [site.run(check=True), site.run(), site.run(check=True), site.run(check=True)]
    assert ["NCCL_IB_GID_INDEX" in (it.folder / "nccl.env").read_text() for it in outcomes] == [False, True, True, True]


def test_far_under_a_derived_figure_is_unproven_until_the_user_sets_a_mark(site):
    site.faults = {name: {"far_under_the_mark"} for name in site.numbers}

    for outcome in (site.run(), site.run(check=True)):
        assert (set(outcome.statuses.values()), outcome.hostfile) == ({"unproven"}, [])
        assert "readiness_pass_marks" in outcome.summary
    assert site.run(pass_marks={"node_gbytes_s": 90, "pair_gbytes_s": 50, "pool_gbytes_s": 50}).exits_0


def test_without_a_verified_computation_no_node_is_ready(site):
    site.faults = {name: {"no_framework"} for name in site.numbers}

    outcome = site.run()

    assert set(outcome.statuses.values()) == {"unproven"}
    assert outcome.against("gpu01") == {"framework.verified"}
    assert "readiness_framework_python" in outcome.summary


@pytest.mark.parametrize("meanwhile", [set(), {"unreachable"}])
def test_a_failed_rail_is_not_cleared_by_losing_its_adapter(tmp_path, meanwhile):
    site = Site(tmp_path, 1)
    site.faults["gpu01"] = {"rail_down:mlx5_3"}
    site.run(check=True)
    if meanwhile:
        site.faults["gpu01"] = meanwhile
        site.run(check=True)
    site.faults["gpu01"] = {"rail_missing:mlx5_3"}

    assert site.run().against("gpu01") == site.run(check=True).against("gpu01") == {"history.missing_parts"}
    assert site.run(expect={"rail_count": 3}).exits_0


def test_a_bad_cable_is_not_cleared_by_losing_the_tool_that_found_it(site):
    site.faults["gpu02"] = {"bad_cable"}
    assert site.run(check=True).against("gpu02") == {"rdma.cable"}
    site.faults["gpu02"] = set()

    assert site.run(check=True).against("gpu02") == {"rdma.cable"}


@pytest.mark.parametrize("limit", [(), ("gpu01",)])
def test_a_report_from_a_clock_that_was_ahead_disproves_no_later_failure(site, limit):
    site.wait(days=2)
    site.run()
    site.wait(days=-2)
    site.faults["gpu02"] = {"slow_gpu"}
    site.run()

    assert [site.run(*limit, check=True).statuses["gpu02"] for _ in range(3)] == ["not_ready"] * 3


@pytest.mark.parametrize(
    ("order", "check"),
    [
        ({"rail_firmware_version": "20.43"}, "node.as_ordered"),
        ({"accelerator_count": 16}, "gpu.count"),
        ({"rail_gbits_s": 400}, "rdma.port_rate"),
        ({"host_memory_gib": 2048}, "host.memory_size"),
        ({"nvme_count": 9}, "host.nvme_count"),
        ({"mounts": ["/absent"]}, "host.mounts"),
    ],
)
def test_leaving_the_order_out_is_no_repair(site, order, check):
    assert check in site.run(expect=order).against("gpu02")
    site.faults["gpu02"].add("unreachable")
    site.watch()
    site.faults["gpu02"].clear()

    for outcome in (site.recheck("gpu01"), site.watch(), site.run(expect={"kernel_version": "5.15"})):
        assert check in outcome.against("gpu02")
    assert site.run(baseline="none").exits_0


def test_a_repair_or_a_corrected_order_clears_what_was_not_as_ordered(site):
    site.run(expect={"kernel_version": "6.8"})
    site.edits["gpu01"].append(lambda facts: facts["host"].update(kernel="6.8.0-1"))

    assert site.recheck("gpu01", "gpu02").hostfile == ["gpu01"]
    site.edits["gpu01"].clear()
    assert site.run(expect={"kernel_version": "5.15"}).exits_0


def test_a_failing_drive_is_not_cleared_by_the_loss_of_its_tool_but_by_another_drive(site):
    def without_nvme_cli(facts):
        for drive in facts["host"]["drives"]:
            drive["health"] = None

    site.faults["gpu02"].add("nvme_failing")
    site.run()
    site.edits["gpu02"].append(without_nvme_cli)

    outcome = site.recheck("gpu02", storage_paths=["/raid"])

    assert outcome.against("gpu02") == {"host.nvme_health", "storage.runs"}
    site.edits["gpu02"].append(lambda facts: facts["host"]["drives"][1].update(serial="new"))
    assert site.recheck("gpu02", storage_paths=["/raid"]).exits_0


def test_an_xid_keeps_its_gpu_when_another_drops_out_under_load_and_the_rest_are_numbered_anew(site):
    def drop_gpu1(facts):
        del facts["gpu"]["devices"][1]
        for index, device in enumerate(facts["gpu"]["devices"]):
            device.update(index=index, name=f"GPU{index}")

    site.meanwhile = lambda: (site.faults["gpu02"].add("xid:3"), site.edits["gpu02"].append(drop_gpu1))

    report = site.run().report

    (xid,) = (it for it in report["nodes"]["gpu02"]["findings"] if (it["check"], it["status"]) == ("gpu.xid", "fail"))
    assert (xid["component"], xid["serials"]) == ("GPU3", ["2-3"])
    assert [it["identity"] for it in report["suspects"]] == ["GPU-2-3"]
