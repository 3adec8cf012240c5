"""What a run takes from earlier reports: their age, their machines, and the partner that they offer."""

import json

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from support.site import Site


@pytest.mark.parametrize(
    ("hours", "variables", "status"),
    [(167, {}, "ready"), (169, {}, "unproven"), (169, {"max_age_hours": 200}, "ready"), (-6500, {}, "unproven")],
)
def test_a_carried_pass_lasts_a_week(site, hours, variables, status):
    first = site.run().folder
    site.wait(hours=hours)

    merged, rechecked = site.merge(first, **variables), site.run("gpu02", baseline=str(first), **variables)

    assert (merged.statuses["gpu04"], rechecked.statuses["gpu04"]) == (status, status)
    assert merged.exits_0 == rechecked.exits_0 == (status == "ready")
    assert rechecked.statuses["gpu02"] == "ready"


def test_a_failure_does_not_age(site):
    site.faults["gpu02"] = {"slow_gpu"}
    site.run()
    site.wait(days=400)

    assert site.run(check=True).statuses["gpu02"] == "not_ready"


@pytest.mark.parametrize(
    ("fault", "check", "status"),
    [("slow_gpu", False, "not_ready"), ("no_framework", False, "unproven"), (None, True, "audited")],
)
def test_a_status_that_was_edited_is_worked_out_again(site, fault, check, status):
    site.faults["gpu03"] = {fault}
    path = site.run(check=check).folder / "report.json"
    report = json.loads(path.read_text())
    report["nodes"]["gpu03"]["status"] = "ready"
    path.write_text(json.dumps(report))

    assert site.merge(path).statuses["gpu03"] == site.run("gpu02", baseline=str(path)).statuses["gpu03"] == status


def test_a_baseline_of_other_hardware_under_the_same_names_is_refused(site, tmp_path):
    baseline = site.run().folder

    with pytest.raises(UserError, match=r"No node was changed: .* another cluster: gpu02 have other hardware"):
        Site(tmp_path / "other", profile="l40s").run("gpu02", baseline=str(baseline))


def test_reports_of_other_machines_are_ignored_and_still_serve_their_own(site, tmp_path):
    site.faults["gpu02"] = {"slow_gpu"}
    first = site.run()

    other = Site(tmp_path, profile="l40s").run(check=True)

    assert other.exits_0
    assert f"Ignored in the report folder, as reports of other machines: {first.folder.name}" in other.summary
    assert site.run(check=True).slurm_exclude == "gpu02"


def test_new_accelerators_clear_nothing_but_a_new_machine_has_no_past(site):
    site.faults["gpu02"] = {"slow_rail"}
    site.run()
    site.replace_gpus("gpu02", range(8))
    assert site.run("gpu02", check=True).statuses["gpu02"] == "not_ready"

    site.replace_gpus("gpu02", range(8))
    site.edits["gpu02"].append(lambda facts: [it.update(guid=f"new{it['guid']}") for it in facts["rdma"]["ports"]])
    outcome = site.run("gpu02", check=True)

    assert list(outcome.statuses.values()) == ["ready", "audited", "ready", "ready"]
    assert "Ignored: the earlier results of gpu02, which are of other machines." in outcome.summary


def test_a_damaged_report_stops_the_run_only_if_it_is_needed(site):
    older, newer = site.run().folder, site.run().folder
    (older / "report.json").write_text("{")
    assert site.run(check=True).exits_0
    (site.reports / "latest/report.json").write_text("{")

    with pytest.raises(UserError, match=r"report\.json is damaged.* readiness_baseline=none"):
        site.run(check=True)
    assert site.run(check=True, baseline="none").exits_0 and site.run(check=True).exits_0
    assert newer.exists()


@pytest.mark.parametrize(
    ("fault", "status"), [("gpu_off_bus", "not_ready"), ("unreachable", "unreachable"), ("busy", "ready")]
)
def test_what_is_wrong_with_a_candidate_that_is_passed_over_is_reported(site, fault, status):
    site.run()
    site.faults["gpu01"] = {fault}

    outcome = site.recheck("gpu02")

    assert outcome.report["baseline"]["partners"] == ["gpu03"]
    assert (outcome.statuses["gpu01"], outcome.statuses["gpu02"]) == (status, "ready")
    assert ("gpu01" in outcome.hostfile) == outcome.exits_0 == (status == "ready")
    assert site.run("gpu04", check=True).statuses["gpu01"] == status


def test_a_candidate_with_other_parts_is_no_longer_proven(site):
    site.run()
    site.replace_gpus("gpu01", [0])

    assert site.run("gpu02").statuses["gpu01"] == "unproven"
    assert site.run("gpu01").statuses["gpu01"] == "ready"


@pytest.mark.parametrize(
    ("fault", "check"), [("under_load:xid:3", "gpu.xid"), ("socket_fallback", "benchmark.transport")]
)
def test_a_partner_that_fails_under_the_test_is_no_longer_ready(site, fault, check):
    site.run()
    site.faults["gpu01"] = {fault}

    outcome = site.run("gpu02")

    assert (outcome.against("gpu01"), "gpu01" in outcome.hostfile) == ({check}, False)
    assert f"FAIL {check}" in outcome.summary


def test_a_new_miss_between_a_node_and_its_partner_leaves_both_in_doubt(site):
    site.run()
    site.faults["gpu01"] = {"slow_rail"}

    assert list(site.recheck("gpu02").statuses.values()) == ["unproven", "unproven", "ready", "ready"]
    assert list(site.recheck("gpu01", "gpu02", "gpu03").statuses.values()) == ["not_ready", "ready", "ready", "ready"]


def test_a_limit_of_several_nodes_loads_no_other(site):
    site.run()

    assert {name for it in site.run("gpu01", "gpu02").loads for name in it.nodes} == {"gpu01", "gpu02"}


def test_a_node_that_the_others_turn_away_is_unproven_until_all_their_firewalls_are_open(site):
    def trusting(networks):
        layer = {"name": "ufw", "tool": "ufw", "peers": networks, "others": "", "is_lasting": True}
        return lambda facts: facts["firewall"].update(filters=[layer], running=["ufw"], enabled=["ufw"])

    for name in ("gpu01", "gpu02", "gpu03"):
        site.edits[name] = [trusting("198.18.0.11/32 198.18.0.12/31")]
    site.faults["gpu04"] = {"unreachable"}
    site.run()
    site.faults["gpu04"] = set()

    alone = site.recheck("gpu04")
    site.edits["gpu01"] = [trusting("198.18.0.0/21")]
    both = site.recheck("gpu01", "gpu04")

    assert "add gpu[01-03] to --limit" in alone.summary
    assert (both.against("gpu04"), both.report["baseline"]["partners"]) == ({"recheck.firewall"}, [])
    assert "add gpu[02-03] to --limit" in both.summary
    assert site.run("gpu04", check=True).statuses["gpu04"] == "unproven"
    site.edits["gpu02"] = site.edits["gpu03"] = site.edits["gpu01"]
    assert site.recheck("gpu02", "gpu03", "gpu04").exits_0


@pytest.mark.parametrize(
    ("earlier", "still", "partners", "check"),
    [
        ("slow_gpu", set(), "slow_rail", "benchmark.rail_bandwidth"),
        ("slow_gpu", set(), "wrong_across_nodes", "benchmark.wrong_values"),
        ("socket_fallback", {"socket_fallback"}, "socket_fallback", "benchmark.transport"),
    ],
)
def test_an_earlier_failure_does_not_explain_away_the_partners_own(site, earlier, still, partners, check):
    site.faults["gpu02"] = {earlier}
    site.run()
    site.faults.update(gpu01={partners}, gpu02=still)

    assert check in site.recheck("gpu02").against("gpu01")


def test_merging_an_older_part_does_not_pass_hardware_that_was_fitted_since(site):
    older = site.run().folder
    site.replace_gpus("gpu03", range(8))
    site.run("gpu03", check=True)
    site.numbers["gpu02"], site.faults["gpu02"] = 12, {"slow_gpu"}
    site.run("gpu02")

    for outcome in (site.merge(older), site.run(check=True)):
        assert (outcome.statuses["gpu02"], outcome.statuses["gpu03"]) == ("not_ready", "audited")


@pytest.mark.parametrize("change", ["neighbours", "wording"])
def test_a_machine_keeps_its_past_whatever_else_has_changed(site, change):
    site.faults["gpu02"] = {"slow_gpu"}
    site.run()
    if change == "neighbours":
        site.numbers.update(gpu01=11, gpu03=13, gpu04=14)
    for name in site.numbers if change == "wording" else ():
        site.edits[name].append(lambda facts: [it.update(model="A800 80GB") for it in facts["gpu"]["devices"]])

    assert site.run(check=True).slurm_exclude == "gpu02"
