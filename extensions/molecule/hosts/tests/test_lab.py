"""The lab is real enough to prove something, and cannot harm the machine it runs on."""

import subprocess
import sys
from pathlib import Path

import pytest
from lab.namespace_hosts.host import wait_until
from lab.namespace_hosts.image import USER
from support.runs import PROJECT

SYS_MODULE, SYS_RAWIO, SYS_BOOT, SYS_TIME, MKNOD, AUDIT_CONTROL, SYSLOG, AUDIT_READ = 16, 17, 22, 25, 27, 30, 34, 37


@pytest.fixture(scope="module", params=[None, "a800"])
def node(lab, request):
    return lab.start_hosts(1, request.param)[0]


def test_systemd_is_healthy_and_the_login_is_an_ordinary_user_with_sudo(lab, node):
    assert node.check_output("systemctl list-units --failed --no-legend") == ""
    assert subprocess.check_output([*lab.ssh(node), "id -un; sudo id -un"], text=True).split() == [USER, "root"]


def test_the_shared_kernel_and_the_checkout_are_read_only(node):
    for path in ("/sys", "/proc/sys", "/proc/bus/pci", "/proc/sysrq-trigger", str(PROJECT)):
        if node.file(path).exists:
            assert "ro" in node.check_output("findmnt -no OPTIONS --target %s", path).split(","), path


@pytest.mark.parametrize("process", ["1", "self"])
def test_capabilities_over_the_shared_kernel_are_dropped(node, process):
    bounding = int(node.check_output(f"grep CapBnd /proc/{process}/status").split()[1], 16)
    dropped = (SYS_MODULE, SYS_RAWIO, SYS_BOOT, SYS_TIME, MKNOD, AUDIT_CONTROL, SYSLOG, AUDIT_READ)
    assert [capability for capability in dropped if bounding >> capability & 1] == []


def test_a_lab_whose_owner_is_killed_removes_itself(lab):
    script = (
        "from lab.namespace_hosts.lab import Lab; lab = Lab.create(); (host,) = lab.start_hosts(1);"
        "print(lab.folder, lab.cgroup, f'/proc/{host.pid}/ns/net', flush=True); input()"
    )
    search_path = f"import sys; sys.path[:0] = {[str(PROJECT / 'tests'), str(PROJECT / 'collections')]};"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", search_path + script], **pipes) as owner:
        traces = [Path(path) for path in owner.stdout.readline().split()]
        assert [path.exists() for path in traces] == [True] * 3
        owner.kill()
    wait_until(lambda: not any(path.exists() for path in traces), "the lab to disappear")
