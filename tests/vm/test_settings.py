"""Settings on a real kernel, across real reboots, as lspci and cpupower see them."""

import re

import pytest
from lab.virtual_machines.accelerator import add_accelerators, reload_driver
from lab.virtual_machines.guest import BRIDGES
from support.runs import PROJECT

CHOSEN = list(BRIDGES[:2])
TAGS = "pci_acs,cpu_governor,memlock,gpu_persistence,gpu_clocks"
ORIGINAL = {
    "redirects": [True, True, True],
    "governor": "schedutil",
    "gpus": ["Disabled, 1155 MHz"] * 2,
    "may_lock_all": False,
}
CONFIGURED = {
    "redirects": [False, False, True],
    "governor": "performance",
    "gpus": ["Enabled, 1410 MHz"] * 2,
    "may_lock_all": True,
}
# systemd keeps its own note of a unit that has run, until the next boot.
OUR_FILES = "find /etc /var/lib /run /home -xdev ! -path '/run/systemd/*' -iname '*gpu?cluster?readiness*'"


def state_of(guest):
    controls = [guest.check_output(f"lspci -vvv -s {bridge} | grep ACSCtl") for bridge in BRIDGES]
    query = "nvidia-smi --query-gpu=persistence_mode,clocks.applications.graphics --format=csv,noheader"
    return {
        "redirects": ["ReqRedir+" in control for control in controls],
        "governor": re.search(r'The governor "(\w+)"', guest.check_output("cpupower frequency-info --policy"))[1],
        "gpus": guest.check_output(f"until nvidia-smi -L > /dev/null; do sleep 2; done; {query}").splitlines(),
        "may_lock_all": guest.check_output("ulimit -l") == "unlimited",
    }


@pytest.fixture(scope="module")
def guest(lab):
    add_accelerators(lab.guests[0])
    return lab.guests[0]


def test_acs_is_refused_in_a_guest_without_the_override(lab, guest):
    result = lab.module("pci_acs", {"bridges": CHOSEN}, pattern=guest.name)[guest.name]
    assert "virtual machine" in result["msg"]
    assert state_of(guest) == ORIGINAL


def test_settings_return_after_a_reboot_and_stay_away_after_a_restore(lab, guest):
    assert state_of(guest) == ORIGINAL
    acs = {"readiness_acs": "disable", "readiness_acs_bridges": CHOSEN, "readiness_acs_force": True}
    played = lab.play("--limit", guest.name, "--tags", TAGS, **acs)
    assert state_of(guest) == CONFIGURED, played.output

    guest.reboot()
    assert guest.check_output("systemctl is-active gpu-cluster-readiness.service") == "active"
    assert "ordering cycle" not in guest.check_output("journalctl -b")
    assert state_of(guest) == CONFIGURED

    restored = lab.play("--limit", guest.name, playbook=PROJECT / "cluster_restore.yml")
    assert restored.returncode == 0, restored.output
    assert state_of(guest) == ORIGINAL
    assert guest.check_output(OUR_FILES) == ""

    guest.reboot()
    assert state_of(guest) == ORIGINAL


def test_a_lock_is_set_again_after_the_driver_is_reloaded(lab, guest):
    def call(name, **args):
        return lab.module(name, args, pattern=guest.name)[guest.name]

    guest.check_output("nvidia-smi -pm 1")
    assert call("gpu_clocks", mode="lock")["changed"]
    assert call("gpu_clocks", mode="lock")["changed"] is False
    reload_driver(guest)
    guest.check_output("nvidia-smi -pm 1")
    assert call("gpu_clocks", mode="lock")["changes"]
    assert call("gpu_clocks", state="restored")["changed"]
    reload_driver(guest)
