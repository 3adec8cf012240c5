"""A session's deadline, with real processes."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.jobs import wait_until
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective.options import LaunchError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective.session import Session
from support.launch import plant_real_tools, processes_under


@pytest.fixture
def session(tmp_path):
    plant_real_tools(tmp_path, "sh", "sleep", "rm")
    session = Session(Host(str(tmp_path)), "test")
    yield session
    session.close()


def start(session, script):
    """Start a script in the session, and wait until it runs."""
    process = session.host.start(session.with_deadline(["sh", "-c", f': >"$0"; {script}', session.path("running")]))
    wait_until(lambda: session.has("running") or not process.running, 60)
    return process


def assert_nothing_left(session):
    wait_until(lambda: not processes_under(session.host.root) and not Path(session.path()).exists(), 60)
    assert processes_under(session.host.root) == []
    assert not Path(session.path()).exists()


def test_a_command_of_the_session_keeps_its_output_and_status(session):
    session.open(600)
    result = session.host.run(session.with_deadline(["sh", "-c", "read -r word; echo $word; exit 7"]), stdin="said\n")
    assert (result.stdout, result.returncode) == ("said\n", 7)
    assert Path(session.path()).stat().st_mode & 0o777 == 0o711
    session.close()
    assert_nothing_left(session)


def test_closing_ends_children_and_grandchildren(session):
    session.open(600)
    start(session, "sleep 600 & sleep 600")
    session.close()
    assert not session.is_open
    assert_nothing_left(session)


def test_the_deadline_ends_even_a_process_that_ignores_term(session):
    session.open(2)
    session.write("key", ["secret"])
    start(session, "trap '' TERM; while :; do sleep 1; done")
    assert_nothing_left(session)


def test_killing_the_keeper_ends_the_processes_too(session):
    session.open(600)
    keeper_groups = {os.getpgid(pid) for pid in processes_under(session.host.root)}
    process = start(session, "sleep 600")
    (group,) = keeper_groups
    os.killpg(group, signal.SIGKILL)
    assert process.wait(60).problem == "failed"
    session.close()
    assert_nothing_left(session)


def test_nothing_starts_once_the_session_has_ended(session, tmp_path):
    session.open(600)
    tether = tmp_path / "tether"
    tether.write_text(session.read("tether"))
    for pipe in ("lease", "alive"):
        os.mkfifo(tmp_path / pipe)
    ended = subprocess.run(["sh", tether, "sleep", "600"], start_new_session=True, timeout=60, check=False)
    assert ended.returncode != 0


def test_a_link_or_a_pipe_in_place_of_a_file_is_not_read(session):
    session.open(600)
    os.symlink(session.write("real", ["text"]), session.path("link"))
    os.mkfifo(session.path("pipe"))
    assert [session.read(name) for name in ("real", "link", "pipe")] == ["text", "", ""]


def test_a_session_cannot_be_opened_twice(session):
    session.open(600)
    with pytest.raises(LaunchError, match="exists already"):
        session.open(600)
    assert session.is_open
