import os
import signal
import time
from pathlib import Path

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base import jobs
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def host(tmp_path):
    tool = tmp_path / "usr/bin/endless"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\nexec /bin/sleep 120\n")
    tool.chmod(0o755)
    return Host(str(tmp_path))


def serve(job):
    job.host.write_file(f"{job.scratch}/key", "secret")
    job.on_exit(lambda host: host.write_file("/cleaned", ""))
    job.announce({"child": job.host.start(["endless"]).pid, "job": os.getpid()})
    job.sleep()
    return {"served": True}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_start_returns_before_the_work_ends_and_collect_brings_the_result(host):
    def work(job):
        while not job.awaited:
            job.sleep(0.01)
        return {"answer": 42}

    assert jobs.start(host, "a", work, 60).state == jobs.RUNNING
    assert jobs.collect(host, "a", 60) == jobs.JobOutcome(jobs.FINISHED, {"answer": 42})
    assert host.list_dir(jobs.JOBS_FOLDER) == []


def test_a_job_that_nobody_collects_ends_its_processes_and_removes_its_files(host):
    child = jobs.start(host, "a", serve, 3, ready_timeout_s=60).result["child"]
    assert eventually(lambda: host.exists(f"{jobs.JOBS_FOLDER}/a/outcome"))
    assert not Path(f"/proc/{child}").exists()
    assert not host.exists(f"{jobs.JOBS_FOLDER}/a/scratch")
    assert host.exists("/cleaned")
    assert jobs.collect(host, "a", 60).state == jobs.EXPIRED


def test_stop_cleans_up_and_keeps_what_the_work_returned(host):
    child = jobs.start(host, "a", serve, 120, ready_timeout_s=60).result["child"]
    assert jobs.collect(host, "a", 0).state == jobs.RUNNING
    with pytest.raises(jobs.JobError, match="exists already"):
        jobs.start(host, "a", serve, 120)
    outcome = jobs.stop(host, "a")
    assert (outcome.state, outcome.result) == (jobs.STOPPED, {"served": True})
    assert not Path(f"/proc/{child}").exists()
    assert host.exists("/cleaned")


def test_an_exception_is_an_outcome(host):
    jobs.start(host, "a", lambda job: 1 / 0, 60)
    outcome = jobs.collect(host, "a", 60)
    assert (outcome.state, outcome.reason) == (jobs.CRASHED, "ZeroDivisionError: division by zero")


def test_a_killed_or_unknown_job_is_lost_at_once(host):
    def work(job):
        os.kill(os.getpid(), signal.SIGKILL)

    jobs.start(host, "a", work, 60)
    assert jobs.collect(host, "a", 60).state == jobs.LOST
    assert jobs.collect(host, "never", 60).state == jobs.LOST


@pytest.mark.parametrize("name", ["", "..", "a/b", "-a", "a\n"])
def test_a_name_cannot_be_a_path(host, name):
    with pytest.raises(jobs.JobError, match="not a job name"):
        jobs.stop(host, name)
