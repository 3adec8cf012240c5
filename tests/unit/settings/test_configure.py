"""The controller's side: what is planned from facts, in which order nodes are changed, and how they are judged."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from support.engine import validate
from support.runs import facts_of, inspected, judged
from support.settings import configure, module_calls, restore, setting_problems, small_cluster

DELIVERED = ("cpu_governor", "memlock", "gpu_persistence", "gpu_clocks", "gpudirect")


def findings(run, check, node="node001"):
    return [finding for finding in run.nodes[node].findings if finding.check == check]


def callers(run, step):
    return [name for name, called in module_calls(run) if called == step]


def test_check_then_configure_then_nothing_then_restore(tmp_path):
    cluster = small_cluster(tmp_path, 2)
    original = cluster.snapshot()
    preview = configure(cluster, check=True)
    assert setting_problems(preview) == {
        (node, f"settings.{name}", "warn") for node in cluster.roots for name in DELIVERED
    }
    assert [step for node, step in module_calls(preview) if node == "node002"] == [*DELIVERED, "cluster_firewall"]
    assert cluster.snapshot() == original

    run = configure(cluster)
    assert setting_problems(run) == set()
    assert [node for node, _step in module_calls(run)[:12]] == ["node001"] * 6 + ["node002"] * 6
    assert run.nodes["node002"].changes == preview.nodes["node002"].pending_changes
    assert run.nodes["node002"].pending_changes == []

    configured = cluster.snapshot()
    assert not module_calls(configure(cluster))
    assert restore(cluster, check=True).startswith("WOULD RESTORE: 2 of 2")
    assert cluster.snapshot() == configured
    assert restore(cluster).startswith("RESTORED: 2 of 2")
    assert cluster.snapshot() == original
    assert cluster.node("node001").machine.harm == []


@pytest.mark.parametrize("profile", ["h100", "a800", "l40s", "b200", "cloud-vm"])
def test_a_tuned_node_has_no_finding_and_gets_no_call(tmp_path, profile):
    run = configure(small_cluster(tmp_path, profile=profile, tuned=True), check=True)
    assert setting_problems(run) == set()
    assert not module_calls(run)


def test_a_failed_canary_stops_its_own_pool_only(tmp_path):
    cluster = small_cluster(tmp_path, 4, "a800,h100", faults=["1:peermem_broken"])
    run = configure(cluster, tags=["gpudirect"])
    assert sorted(callers(run, "gpudirect")) == sorted(callers(run, "node_facts")) == ["node001", "node002", "node004"]
    advice = findings(run, "settings.gpudirect")[0].remedy.advice
    assert "Invalid argument" in advice
    assert "GPU driver 535" in advice
    assert findings(run, "settings.applied") == []
    (held_back,) = findings(run, "settings.gpudirect", "node003")
    assert (held_back.status, "configuring node001 failed" in held_back.remedy.advice) == ("fail", True)
    assert findings(run, "settings.gpudirect", "node004")[0].status == "pass"


def test_a_later_failure_costs_only_that_node(tmp_path):
    run = configure(small_cluster(tmp_path, 3, faults=["2:peermem_broken"]), tags=["gpudirect"])
    assert [findings(run, "settings.gpudirect", name)[0].status for name in run.nodes] == ["pass", "fail", "pass"]


def test_a_failed_call_is_reported_also_if_the_setting_cannot_be_judged_afterwards(cluster, root):
    run = configure(cluster, tags=["gpu_persistence"], before_call=lambda *_: (root / "usr/bin/nvidia-smi").unlink())
    (finding,) = findings(run, "settings.applied")
    assert (finding.status, finding.component) == ("fail", "gpu_persistence")


def test_nodes_that_are_busy_empty_or_mute_are_not_changed(tmp_path):
    cluster = small_cluster(tmp_path, 3, faults=["1:busy", "2:no_accelerator", "3:smi_garbage"])
    assert not module_calls(configure(cluster))


def test_a_node_on_which_one_query_hangs_is_not_changed(cluster, monkeypatch):
    hang = {"subject": "topology", "kind": "timed_out", "source": "nvidia-smi topo -m", "reason": "no answer"}
    facts = facts_of(cluster.roots["node001"])
    facts["gpu"]["problems"].append(hang)
    monkeypatch.setattr("support.runs.facts_of", lambda *_: facts)
    assert not module_calls(configure(cluster))


def test_a_setting_that_something_sets_back_fails(cluster, root):
    def undo(_node, step):
        if step == "memlock":
            (root / "sys/devices/system/cpu/cpufreq/policy2/scaling_governor").write_text("powersave\n")

    run = configure(cluster, tags=["cpu_governor", "memlock"], before_call=undo)
    assert [(f.status, f.component) for f in findings(run, "settings.cpu_governor")] == [("fail", "policy2")]


@pytest.mark.parametrize("lost", ["etc/systemd/system/multi-user.target.wants/gpu-*", "var/lib/gpu_*/boot/*"])
def test_a_setting_that_would_be_lost_at_boot_is_put_right(cluster, root, lost):
    configure(cluster, tags=["cpu_governor"])
    configured = cluster.snapshot()
    next(root.glob(lost)).unlink()
    assert findings(inspected(cluster), "settings.cpu_governor")[0].observed == "may be lost at boot"
    configure(cluster, tags=["cpu_governor"])
    assert cluster.snapshot() == configured


def test_a_damaged_record_fails_the_node_and_nothing_is_called(cluster, root):
    configure(cluster, tags=["memlock"])
    (root / "var/lib/gpu_cluster_readiness/record.json").write_text("{")
    run = configure(cluster)
    assert ("node001", "settings.record", "fail") in setting_problems(run)
    assert not module_calls(run)
    assert "is damaged" in restore(cluster)


def test_a_tag_restores_only_its_setting(cluster):
    configure(cluster, tags=["cpu_governor", "memlock"])
    assert restore(cluster, tags=["memlock"]).endswith("restored memlock")
    assert restore(cluster).endswith("restored cpu_governor")


def test_acs_fails_on_the_bridges_of_a_path_and_is_cleared_on_request(tmp_path):
    cluster = small_cluster(tmp_path, tuned=True, faults=["1:acs_on:mlx5_3"])
    machine = cluster.node("node001").machine
    slot = machine.device(machine.hca("mlx5_3").address).path[-2]

    def problems(run):
        return [(f.status, f.component) for f in findings(run, "settings.pci_acs") if f.is_problem]

    reported = configure(cluster)
    assert (problems(reported), bool(module_calls(reported))) == ([("fail", slot)], False)
    assert problems(configure(cluster, check=True, readiness_acs="disable")) == [("warn", slot)]
    assert problems(configure(cluster, readiness_acs="disable")) == []


def test_acs_that_has_to_stay_warns_with_the_reason(tmp_path):
    cluster = small_cluster(tmp_path, tuned=True, faults=["1:acs_on:mlx5_3", "1:vfio"])
    run = configure(cluster, readiness_acs="disable")
    (warning,) = [finding for finding in findings(run, "settings.pci_acs") if finding.is_problem]
    assert (warning.status, "VFIO" in warning.remedy.advice, bool(module_calls(run))) == ("warn", True, False)
    assert callers(configure(cluster, readiness_acs="disable", readiness_acs_force=True), "pci_acs") == ["node001"]


@pytest.mark.parametrize(("control", "status"), [(0x01, "pass"), (0x04, "fail"), (0x20, "fail"), (None, "unknown")])
def test_only_redirection_counts_as_acs_and_unreadable_is_unknown(root, control, status):
    facts = facts_of(root)
    for device in facts["pci"]["devices"]:
        if device["acs"] and control is None:
            device.update(acs=None, acs_unreadable="root is needed")
        elif device["acs"]:
            device["acs"]["control"] = control
    # Problems come first. The switches' upstream ports have no ACS, and always pass.
    assert findings(judged({"node001": facts}), "settings.pci_acs")[0].status == status


def test_a_bridge_that_is_no_address_stops_the_run():
    assert validate({"readiness_acs_bridges": ["1A:00.0"]}).acs_bridges == ["0000:1a:00.0"]
    with pytest.raises(UserError, match="PCI address"):
        validate({"readiness_acs_bridges": ["mlx5_0"]})


def test_the_limit_that_slurm_jobs_get_fails_until_slurmd_is_restarted(tmp_path):
    cluster = small_cluster(tmp_path, profile="h100", tuned=True, faults=["1:slurmd_memlock"])
    run = configure(cluster)
    assert setting_problems(run) == {("node001", "settings.memlock_of_jobs", "fail")}
    assert findings(run, "settings.memlock_of_jobs")[0].observed == "64 KiB"
    (drop_in,) = (cluster.roots["node001"] / "etc/systemd/system/slurmd.service.d").iterdir()
    assert "LimitMEMLOCK=infinity" in drop_in.read_text()
    assert cluster.node("node001").machine.harm == []


def test_gpudirect_that_is_the_operators_to_load_fails_with_the_versions(tmp_path):
    run = configure(small_cluster(tmp_path, files={"/run/nvidia/driver/bin": ""}), tags=["gpudirect"])
    (finding,) = findings(run, "settings.gpudirect")
    assert (finding.status, "driver 535" in finding.observed, bool(module_calls(run))) == ("fail", True, False)


@pytest.mark.parametrize(
    ("profile", "is_named"), [("balanced", True), ("site", False), ("site balanced", True), ("circular", False)]
)
def test_tuned_is_named_if_its_profile_sets_another_governor(tmp_path, profile, is_named):
    files = {
        "/etc/tuned/active_profile": profile,
        "/etc/tuned/site/tuned.conf": "[main]\ninclude=throughput-performance\n",
        "/etc/tuned/circular/tuned.conf": "[main]\ninclude=circular\n",
        "/usr/lib/tuned/profiles/throughput-performance/tuned.conf": "[cpu]\ngovernor=performance\n",
    }
    run = inspected(small_cluster(tmp_path, tuned=True, faults=["1:tuned_balanced"], files=files))
    assert (("node001", "settings.cpu_governor_rivals", "warn") in setting_problems(run)) == is_named
