"""The launchers on a management network without IPv4, whose interface has another name on the third host."""

import os
import sys

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from lab.namespace_hosts import launching
from lab.namespace_hosts.launching import SMALL, assert_one_communicator, inspect, over_ssh
from lab.namespace_hosts.slurm import reserve, start_slurm
from support.launch import only_run, run_round
from support.runs import PROJECT

pytestmark = pytest.mark.skipif("SLOW_TESTS" not in os.environ, reason="`make test-ipv6` runs it")


def rename_the_third_hosts_interfaces(machine):
    launching.rename_the_third_hosts_rails(machine)
    if machine.name == "node003":
        next(one for one in machine.interfaces if one.name == machine.management).name = machine.management = "mgmt0"


@pytest.fixture(scope="module")
def hosts(lab):
    hosts = launching.start_hardened_hosts(lab, True, rename_the_third_hosts_interfaces)
    for host in hosts:
        host.check_output("mkdir -m 777 /var/tmp/ranks")
    return hosts


def measure(lab, hosts, *tool_paths, **variables):
    run = inspect(lab, *tool_paths, readiness_launcher_timeout_s=90, **variables)
    run.forks = 1  # The nodes are called in turn, so none may wait in its call.
    managements = [node.networks.management for node in run.nodes.values()]
    assert [it.address for it in managements] == [host.address for host in hosts]
    assert [it.interface for it in managements] == ["bond0", "bond0", "mgmt0"]
    return run_round(run, LaunchRequest([host.name for host in hosts], **SMALL), call=over_ssh(lab))[0]


@pytest.mark.parametrize("folder", ["/usr/bin", f"{PROJECT}/.lab/mpi/openmpi/bin"], ids=["4", "5"])
def test_open_mpi(lab, hosts, folder):
    result = measure(lab, hosts, folder)
    assert result.command.startswith(f"{folder}/mpirun ")
    assert_one_communicator(result, hosts)


def test_mpich_is_refused_with_the_reason(lab, hosts):
    result = measure(lab, hosts, f"{PROJECT}/.lab/mpi/mpich/bin")
    assert (result.problem, "MPICH's launcher has no IPv6" in result.reason) == ("missing", True)


def test_torch(lab, hosts):
    team = {"readiness_framework_python": sys.executable, "readiness_job_user": "root"}
    result = measure(lab, hosts, readiness_launcher="torch", readiness_torch_device_type="cpu", **team)
    assert only_run(result).wrong_values == 0


def test_srun(lab, hosts):
    start_slurm(hosts)
    reserve(hosts)
    result = measure(lab, hosts, readiness_slurm_partition="acceptance", readiness_slurm_reservation="burn-in")
    assert result.launcher == "srun"
    assert_one_communicator(result, hosts)
