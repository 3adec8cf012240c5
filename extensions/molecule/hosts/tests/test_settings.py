"""Settings on hosts with real systemd, PAM, lspci and cpupower."""

import pytest
from support.runs import PROJECT

# systemd keeps its own note of a unit that has run, until the next boot.
OUR_FILES = "find /etc /var /run /home /root /usr/local -xdev ! -path '/run/systemd/*' -iname '*gpu?cluster?readiness*'"
GOVERNORS = "/sys/devices/system/cpu/cpufreq/policy*/scaling_governor"
UNIT = "gpu-cluster-readiness.service"


def state_of(node):
    return {
        "redirecting bridges": int(node.check_output("lspci -vvv | grep -c 'ACSCtl:.*ReqRedir+'")),
        "governor": node.check_output("cpupower -c 0 frequency-info --policy").split('"')[1],
        "persistence": set(node.check_output("nvidia-smi --query-gpu=persistence_mode --format=csv,noheader").split()),
        "peermem": node.file("/sys/module/nvidia_peermem").exists,
    }


def add_ondemand(machine):
    """Like Ubuntu's: it sets the governor a little after it has started."""
    script = f"sleep 1; for file in {GOVERNORS}; do echo powersave > $$file; done"
    machine.files["/etc/systemd/system/ondemand.service"] = f"[Service]\nType=idle\nExecStart=/bin/sh -c '{script}'\n"
    machine.links["/etc/systemd/system/multi-user.target.wants/ondemand.service"] = (
        "/etc/systemd/system/ondemand.service"
    )


@pytest.fixture(scope="module")
def node(lab):
    (node,) = lab.start_hosts(1, "a800", faults=["1:acs_on:mlx5_2"], customize=add_ondemand)
    node.check_output("while systemctl is-active --quiet ondemand; do sleep 0.2; done")
    return node


@pytest.mark.parametrize("folder", ["/var/lib", "/etc/systemd/system", "/run/gpu_cluster_readiness"])
def test_a_full_disk_gives_a_clear_error_before_any_change(lab, node, folder):
    node.check_output(f"mkdir -p {folder} && mount -t tmpfs -o size=4k tmpfs {folder}")
    try:
        node.run(f"cat /dev/zero > {folder}/filler")
        result = lab.module("cpu_governor", {"lease": {"run": "test"}, "ignore_busy": True})[node.name]
    finally:
        node.check_output(f"umount {folder}")
    assert "No space left on device" in result["msg"]
    assert folder in result["msg"]
    assert set(node.check_output(f"cat {GOVERNORS}").split()) == {"powersave"}
    node.check_output("rm -rf /run/gpu_cluster_readiness /var/lib/gpu_cluster_readiness")


def test_configure_boot_and_restore_without_ever_reloading_systemd(lab, node):
    original, was_reloaded = state_of(node), node.watch_for_a_reload("configure")
    # The bridges are simulated, but the host sees the real processor, which may be a guest's.
    played = lab.play("--tags", "configure", readiness_acs="disable", readiness_acs_force=True)
    configured = {
        "redirecting bridges": original["redirecting bridges"] - 1,  # the rail's slot, but not its root port
        "governor": "performance",
        "persistence": {"Enabled"},
        "peermem": True,
    }
    assert state_of(node) == configured, played.output
    assert not was_reloaded()
    assert node.check_output(f"systemd-analyze verify {UNIT} 2>&1") == ""

    # The hardware of these hosts keeps its state, so the test does what a power cut would do.
    node.check_output(f"nvidia-smi -pm 0 && rmmod nvidia_peermem && echo powersave | tee {GOVERNORS}")
    node.reboot()
    assert node.check_output(f"systemctl is-active {UNIT}") == "active"
    assert node.check_output("systemctl show ondemand --property=ConditionResult") == "ConditionResult=no"
    assert state_of(node) == configured

    was_reloaded = node.watch_for_a_reload("restore")
    played = lab.play(playbook=PROJECT / "cluster_restore.yml")
    assert played.returncode == 0, played.output
    assert state_of(node) == original
    assert node.check_output(OUR_FILES) == ""
    assert not was_reloaded()

    node.check_output("systemctl daemon-reload")
    assert was_reloaded(), "this test could not have seen a reload"


def test_a_step_that_fails_at_boot_is_in_the_journal_and_the_others_still_run(lab, node):
    played = lab.play("--tags", "configure")
    assert state_of(node)["peermem"], played.output
    node.check_output("rmmod nvidia_peermem && rm -r /sys/devices/system/cpu/cpufreq/policy0")

    node.reboot()

    assert node.run(f"systemctl is-active {UNIT}").stdout.strip() == "failed"
    assert "policy0/scaling_governor" in node.check_output("journalctl -u gpu-cluster-readiness")
    assert node.file("/sys/module/nvidia_peermem").exists
