"""Whom the ranks run as. The namespace hosts show that the change of user works."""

import os
import pwd
from types import SimpleNamespace

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective import account
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective.options import LaunchError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.nvidia.collectives import NCCL_TESTS
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from support.launch import plant_tool, run_round

ACCOUNTS = {"nobody": (65534, 65534), "toor": (0, 7), "operator": (11, 0)}


@pytest.fixture
def find(monkeypatch):
    """As root on a live node whose device files have these modes and groups."""
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(pwd, "getpwnam", lambda name: pwd.struct_passwd((name, "x", *ACCOUNTS[name], "", "/", "")))

    def find_with(name, *devices):
        files = {f"/dev/{at}": SimpleNamespace(st_mode=mode, st_gid=gid) for at, (mode, gid) in enumerate(devices)}
        return account.find(SimpleNamespace(stat=files.get, is_live=True), name, list(files))

    return find_with


@pytest.mark.parametrize(
    ("devices", "groups"),
    [
        ([(0o666, 44)], "--clear-groups"),
        ([(0o660, 109), (0o660, 44), (0o660, 44)], "--groups=44,109"),
        ([(0o660, 0), (0o600, 44)], "--clear-groups"),
    ],
)
def test_the_account_gets_only_the_groups_that_open_a_device_and_never_roots(find, devices, groups):
    assert find("nobody", *devices).setpriv_arguments() == ["--reuid=65534", "--regid=65534", groups, "--no-new-privs"]


@pytest.mark.parametrize(("name", "reason"), [("toor", "root's"), ("operator", "root's"), ("absent", "no account")])
def test_root_by_another_name_and_a_missing_account_are_refused(find, name, reason):
    with pytest.raises(LaunchError, match=f"{reason}.*readiness_launcher_user"):
        find(name)


def test_the_device_file_that_only_root_can_make_is_made_first(tmp_path):
    host = Host(str(tmp_path))
    host.make_dirs("/dev")
    host.write_file("/dev/nvidiactl", "")
    assert "nvidia-modprobe is not installed" in NCCL_TESTS.make_device_files(host)
    plant_tool(tmp_path, "nvidia-modprobe", f'[ "$*" = "-u -c 0" ] && : >"{tmp_path}/dev/nvidia-uvm"')
    assert NCCL_TESTS.make_device_files(host) is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root is refused")
def test_the_simulated_mpirun_refuses_root_as_the_real_one_does(site, monkeypatch):
    monkeypatch.setattr(account, "find", lambda *_: account.own())
    (result,) = run_round(site(1, "ascend910b")[1], LaunchRequest(["node001"]))
    assert "attempt to run as root" in result.reason
