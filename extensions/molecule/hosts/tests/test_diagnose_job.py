"""A real torch.distributed job on two hosts fails, and the playbook names the rank from its real logs."""

import importlib.util
import json
import subprocess
import sys

import pytest
from support.diagnosis import cause_ids
from support.runs import PROJECT

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

JOB = """
import atexit, datetime, os, signal, sys, time
import torch, torch.distributed as dist

failure, culprit = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo", timeout=datetime.timedelta(minutes=5))
group = dist.new_group(timeout=datetime.timedelta(minutes=5))
dist.all_reduce(torch.ones(1000), group=group)
if failure == "stall":
    group.set_timeout(datetime.timedelta(seconds=2))
    # On a loaded machine, torchrun would otherwise stop a victim before it has logged its timeout.
    atexit.register(time.sleep, 8)
dist.barrier()
if dist.get_rank() == culprit:
    if failure == "raise":
        raise ValueError("a bad batch; password=hunter2")
    if failure == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(600)
dist.all_reduce(torch.ones(1000), group=group)
"""


@pytest.fixture(scope="module")
def hosts(lab):
    started = lab.start_hosts(2)
    for host in started:
        host.write("/root/job.py", JOB)
    return started


@pytest.mark.parametrize(
    ("failure", "rank", "cause"),
    [("raise", 2, "python.exception"), ("kill", 1, "process.killed"), ("stall", 3, "job.silent_rank")],
)
def test_the_failing_rank_is_named(lab, hosts, failure, rank, cause):
    launch = (
        f"GLOO_SOCKET_IFNAME=bond0 '{sys.executable}' -m torch.distributed.run --nnodes 2 --nproc-per-node 2 "
        f"--master-addr {hosts[0].address} --master-port {29500 + rank} --node-rank {{}} /root/job.py {failure} {rank} "
        f"> /var/log/{failure}.log 2>&1"
    )
    agents = [subprocess.Popen(host.argv(launch.format(number))) for number, host in enumerate(hosts)]
    assert all(agent.wait(timeout=600) for agent in agents)

    played = lab.play(playbook=PROJECT / "diagnose_job.yml", readiness_log_paths=[f"/var/log/{failure}.log"])

    assert played.returncode == 0, played.output
    text = (played.folder / "diagnosis.json").read_text()
    document = json.loads(text)
    assert document["root"], played.output
    assert (document["root"]["node"], document["root"]["rank"]) == (hosts[rank // 2].name, rank), played.output
    assert cause_ids(document) == [cause]
    assert "hunter2" not in text + played.output
