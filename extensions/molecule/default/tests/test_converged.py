"""The nodes after the playbook, seen through their own tools and files."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def root(host):
    return host.ansible.get_variables()["readiness_root"]


def test_gpus_are_persistent_at_their_top_clocks(host, root):
    query = "--query-gpu=persistence_mode,clocks.applications.graphics,clocks.max.graphics"
    rows = host.check_output("%s %s --format=csv,noheader,nounits", f"{root}/usr/bin/nvidia-smi", query).splitlines()

    assert rows == ["Enabled, 1410, 1410"] * 8


def test_every_cpu_is_on_performance(host, root):
    governors = host.check_output("cat %s/sys/devices/system/cpu/cpufreq/policy*/scaling_governor", root)

    assert set(governors.split()) == {"performance"}


def test_gpudirect_is_loaded(host, root):
    assert host.file(f"{root}/proc/modules").contains("^nvidia_peermem ")


def test_the_firewall_is_still_on(host, root):
    assert host.file(f"{root}/etc/ufw/ufw.conf").contains("^ENABLED=yes")


def test_reports_tell_the_story(root):
    reports = sorted((Path(root).parents[2] / "reports").glob("2*/report.json"))

    assert [json.loads(path.read_text())["verdict"] for path in reports] == ["audited", "ready", "ready"]
