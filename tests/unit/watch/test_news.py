"""What a watch says of a cluster at work, hour after hour."""

import json

import jsonschema
import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._store import json_file
from support.site import Site

RAIL_DOWN = "rail_down:mlx5_3"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def news(outcome):
    return {
        (name, it["kind"], it["subject"], it["component"])
        for name, record in outcome.report["nodes"].items()
        for it in record.get("news", ())
    }


def test_busy_nodes_are_no_problem_and_no_news(site):
    site.run()
    for name in ("gpu01", "gpu02", "gpu03"):
        site.faults[name].add("busy")

    outcome = site.watch()

    assert (outcome.exits_0, outcome.slurm_exclude, news(outcome)) == (True, "", set())
    assert set(outcome.statuses.values()) == {"audited"}
    assert outcome.summary.splitlines()[2].startswith("Nothing is new since the last run of 2027-03-01T09:01")
    assert "At work: gpu[01-03]." in outcome.summary
    assert not site.run(check=True).exits_0


def test_a_failure_on_a_busy_node_is_news_once_and_so_is_its_recovery(site):
    site.faults["gpu02"].add("busy")
    site.watch()
    site.faults["gpu02"].add(RAIL_DOWN)

    found, again = site.watch(), site.watch()
    site.faults["gpu02"].remove(RAIL_DOWN)
    recovered = site.watch()

    assert (found.exits_0, found.slurm_exclude, again.exits_0, recovered.exits_0) == (False, "gpu02", False, True)
    assert news(found) == {("gpu02", "failure", "rdma.port_state", "mlx5_3")}
    assert found.summary.splitlines()[3] == "  FAILS rdma.port_state on gpu02: mlx5_3: DOWN, Disabled"
    assert all("FAILS rdma.port" in (found.folder / name).read_text() for name in ("summary.md", "report.html"))
    assert news(again) == set() and "FAIL rdma.port_state" in again.summary
    assert news(recovered) == {("gpu02", "recovery", "rdma.port_state", "mlx5_3")}
    jsonschema.validate(found.report, json.loads(json_file.SCHEMA_PATH.read_text()))


def test_drifted_settings_and_growing_counters_are_news_and_differences_from_a_baseline(site):
    first = site.watch()
    site.faults["gpu01"] |= {"ecc_off:1", "low_power_limit:2"}
    site.faults["gpu02"].add("old_port_errors")
    site.edits["gpu03"].append(lambda facts: facts["cpu"]["policies"][0].update(governor="powersave"))

    outcome = site.watch()

    assert {
        ("gpu01", "setting", "ECC", "GPU1"),
        ("gpu01", "setting", "power limit in W", "GPU2"),
        ("gpu02", "counter", "link_downed", "mlx5_2"),
        ("gpu03", "setting", "CPU governor", None),
        ("gpu03", "setting", "cpu_governor", "policy[0-3]"),
    } <= news(outcome)
    assert outcome.exits_0 and "gpu04" not in {it[0] for it in news(outcome)}
    assert news(site.watch()) == set()
    since = site.run(check=True, baseline=str(first.folder)).report["nodes"]["gpu01"]["since_baseline"]
    assert [(it["setting"], it["before"], it["after"]) for it in since] == [
        ("ECC", "on", "off"),
        ("power limit in W", 400, 200),
    ]


def test_a_part_that_is_replaced_or_lost_while_the_node_is_off_is_still_noticed(site):
    site.watch()
    site.faults["gpu03"].add("unreachable")
    site.watch(keep_reports=1), site.watch(keep_reports=1), site.watch(keep_reports=1)
    site.faults["gpu03"] = {"dimm_missing"}
    site.replace_gpus("gpu03", [5])

    outcome = site.watch(keep_reports=1)

    assert {
        ("gpu03", "recovery", "node.reachable", None),
        ("gpu03", "part", "serial number", "GPU5"),
        ("gpu03", "part", "memory module", "CPU1_DIMM_C1"),
    } <= news(outcome)
    assert outcome.against("gpu03") == {"history.missing_parts"} == site.watch().against("gpu03")


def test_a_reboot_is_no_recovery_and_a_watch_clears_no_failure_under_load(site):
    site.faults["gpu01"].add("xid:3")
    site.faults["gpu02"].add("slow_rail")
    site.run()
    site.faults["gpu01"], site.faults["gpu02"] = set(), set()

    outcome = site.watch()

    assert outcome.slurm_exclude == "gpu[01-02]"
    assert "recovery" not in {it[1] for it in news(outcome)}


def test_a_bmc_that_falls_silent_clears_no_failure_and_raises_none(site):
    site.faults["gpu01"].add("fan_stopped")
    site.faults["gpu02"].add("bmc")
    assert site.watch().against("gpu01") == {"bmc.fans"}
    problem = {"subject": "fans", "kind": "timed_out", "source": "ipmitool", "reason": "no answer"}
    for name in ("gpu01", "gpu02"):
        site.edits[name].append(lambda facts: facts["bmc"].update(fans=None, problems=[problem]))

    silent = site.watch()
    site.faults["gpu01"], site.edits["gpu01"] = {"bmc"}, []

    assert (silent.against("gpu01"), silent.against("gpu02")) == ({"bmc.fans"}, set())
    assert silent.report["nodes"]["gpu02"]["not_tested"]["the BMC"] == "no answer"
    assert site.watch().exits_0


def test_on_a_busy_node_a_process_counts_as_stuck_only_if_it_has_not_run_since_the_last_watch(site):
    site.faults["gpu01"] |= {"busy", "stuck_process"}
    stuck = ("gpu01", "warning", "host.stuck_processes", None)
    site.watch()
    site.edits["gpu01"].append(lambda facts: facts["host"]["stuck_processes"][0].update(switches=9000))

    assert stuck not in news(site.watch())
    assert stuck in news(site.watch())


def sensor(kind, **values):
    return lambda facts: facts["bmc"][kind][1].update(values)


def device(index, **values):
    return lambda facts: facts["gpu"]["devices"][index].update(values)


def flaps(facts):
    facts["errors"]["link_flaps"] = [{"name": "mlx5_3", "count": 40}]


def unmounted(facts):
    facts["host"]["fstab"]["/raid"] = False


def without_dimm(facts):
    facts["host"]["memory_modules"].popitem()


STOPPED, FAILED = sensor("fans", status="lnr", reading="0 RPM"), sensor("power_supplies", reading="Failure detected")
HELD, JOB = device(1, memory_used_mib=60000), device(0, processes=[{"pid": 7, "name": "python3"}])
HOT = device(0, clock_reasons=["hw_thermal_slowdown"])


@pytest.mark.parametrize(
    ("check", "fault", "then", "on_peers"),
    [
        ("gpu.idle_memory", [HELD], [HELD, JOB], []),
        ("gpu.idle_memory", [HELD], [HELD, device(1, processes=[{"pid": 7, "name": "python3"}])], []),
        ("host.fstab", [unmounted], [unmounted], [unmounted]),
        ("bmc.fans", [STOPPED], [STOPPED], [STOPPED]),
        ("bmc.fans", [STOPPED], [sensor("fans", status="ns", reading="No Reading")], []),
        ("bmc.power_supplies", [FAILED], [sensor("power_supplies", reading="Power Supply AC lost")], []),
        ("bmc.power_supplies", [FAILED], [sensor("power_supplies", reading="")], []),
        ("history.missing_parts", [without_dimm], [lambda facts: facts["host"].update(memory_modules={})], []),
        ("network.link_flaps", [flaps], [], []),
        ("gpu.slowdown", [HOT, JOB], [], []),
    ],
)
def test_what_only_hides_a_fault_is_no_recovery_and_a_repair_is(site, check, fault, then, on_peers):
    for faults in site.faults.values():
        faults.add("bmc")
    site.watch()
    site.edits["gpu02"] = fault
    assert site.watch().against("gpu02") == {check}
    site.edits = {name: then if name == "gpu02" else on_peers for name in site.edits}

    for outcome in (site.watch(), site.watch()):
        assert outcome.against("gpu02") == {check} and "RECOVERED" not in outcome.summary
    site.edits = {name: [] for name in site.edits}
    assert site.run().exits_0


def test_an_empty_bay_does_not_begin_to_fail_when_the_other_bmcs_fall_silent(site):
    for name in site.numbers:
        site.faults[name].add("bmc")
        site.edits[name].append(STOPPED)
    assert site.watch().exits_0
    for name in ("gpu02", "gpu03", "gpu04"):
        site.edits[name].append(lambda facts: facts["bmc"].update(fans=None))

    assert site.watch().exits_0


def test_a_failure_whose_waiver_has_ended_is_news(site):
    site.faults["gpu02"].add(RAIL_DOWN)
    assert site.watch(waivers=[{"check": "rdma.port_state", "reason": "known"}]).exits_0

    assert news(site.watch()) == {("gpu02", "failure", "rdma.port_state", "mlx5_3")}


def test_a_long_run_keeps_what_a_watch_has_found_after_its_inspection(site):
    site.faults["gpu03"].add("busy")
    site.meanwhile = lambda: (site.faults["gpu03"].add(RAIL_DOWN), site.watch())

    assert site.run().against("gpu03") == {"rdma.port_state"}
    site.faults["gpu03"].clear()
    assert site.watch().exits_0


def test_a_long_run_does_not_clear_what_overheated_after_its_own_test(site):
    def overheat():
        site.edits["gpu02"] = [HOT, JOB]
        site.watch()
        site.edits["gpu02"], site.meanwhile = [], lambda: None

    site.meanwhile = overheat

    assert site.run().against("gpu02") == {"gpu.slowdown"}
    assert site.run().exits_0


def test_the_pool_decides_about_a_fan_that_was_never_seen_to_turn(site):
    for name in site.numbers:
        site.faults[name].add("bmc")
        site.edits[name] = [STOPPED]
    assert not site.watch("gpu02").exits_0
    assert site.watch().exits_0
    for name in ("gpu01", "gpu03", "gpu04"):
        site.edits[name] = []

    assert site.watch().against("gpu02") == {"bmc.fans"}
    site.edits["gpu02"] = [sensor("fans", name="FAN_NEW")]
    assert "readiness_baseline=none" in site.watch().summary
    assert site.watch("gpu02", baseline="none").exits_0
