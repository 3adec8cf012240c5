import os
import signal

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base import process as _process
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host


@pytest.fixture
def host(tmp_path):
    (tmp_path / "root/usr/bin").mkdir(parents=True)
    (tmp_path / "secret").write_text("outside")
    (tmp_path / "root/secret").write_text("inside")
    return Host(str(tmp_path / "root"))


def install(host, script):
    host.write_file("/usr/bin/tool", f"#!/bin/sh\n{script}\n", 0o755)


@pytest.mark.parametrize("target", ["/secret", "../../secret", "../../../../secret"])
def test_links_and_dots_stay_inside_the_root(host, target):
    host.make_link("/usr/link", target)

    assert host.read("/usr/link") == host.read("/../secret") == "inside"


def test_link_loop_reads_as_absent(host):
    host.make_link("/loop", "/loop")

    assert (host.read("/loop"), host.exists("/loop")) == (None, False)


def test_the_machines_own_tools_are_out_of_reach(host):
    install(host, 'echo "$PATH $LC_ALL"')

    assert host.run(["ls"]).problem == host.run(["/bin/ls"]).problem == _process.MISSING
    path, locale = host.run(["tool"]).stdout.split()
    assert all(folder.startswith(host.root) for folder in path.split(":"))
    assert locale == "C"


def test_arguments_stay_text_and_invalid_bytes_are_replaced(host):
    install(host, r'printf "%s\377" "$1"')

    assert host.run(["tool", "$(id); {{ x }}"]).stdout == "$(id); {{ x }}\ufffd"


def test_failure_says_what_the_tool_said(host):
    install(host, "echo no such device >&2; exit 6")

    assert host.run(["tool"]).reason == "tool exited with 6: no such device"


def test_deadline_does_not_wait_for_a_child_that_cannot_be_killed(host, monkeypatch):
    install(host, "exec /bin/sleep 600")
    monkeypatch.setattr(os, "killpg", lambda *_: None)
    monkeypatch.setattr(_process, "_GRACE_S", 0.05)
    process = host.start(["tool"])
    try:
        assert process.wait(0.1).problem == _process.TIMED_OUT
        assert process.running
    finally:
        os.kill(process.pid, signal.SIGKILL)


def test_endless_output_is_refused(host):
    install(host, "exec /bin/cat /dev/zero")

    assert host.run(["tool"]).problem == _process.TOO_LARGE


def test_failed_write_leaves_the_old_file_and_no_draft(host, monkeypatch):
    def full_disk(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        host.write_file("/secret", "new")

    assert (host.read("/secret"), host.list_dir("/")) == ("inside", ["secret", "usr"])


def test_output_is_whole_although_its_reader_never_got_a_turn(host, monkeypatch):
    monkeypatch.setattr(_process.Process, "_drain", lambda _process: None)
    monkeypatch.setattr(_process, "_GRACE_S", 0)
    install(host, "echo out; echo err >&2")

    result = host.run(["tool"])

    assert (result.stdout, result.stderr) == ("out\n", "err\n")


def test_a_write_never_replaces_a_special_file(host):
    os.mkfifo(host.path("/null"))
    host.make_link("/masked", "/null")

    with pytest.raises(OSError, match="not a regular file"):
        host.write_file("/masked", "text")

    assert not os.path.isfile(host.path("/null"))
