"""The launchers with real mpirun, sshd, Slurm and PyTorch."""

import subprocess

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._launch.requests import Request
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import Reply
from lab.namespace_hosts.host import wait_until
from support.launch import run_round
from support.runs import PROJECT, judged

SESSIONS = "/run/gpu_cluster_readiness/launch"
RANKS_PER_HOST = 2
SMALL = {"min_bytes": 4096, "max_bytes": 4096}

HARDEN = """
set -e
passwd --lock root && usermod --shell /usr/sbin/nologin root
echo 'PermitRootLogin no' > /etc/ssh/sshd_config.d/no-root.conf && systemctl reload ssh
for home in /root /home; do mount --rbind $home $home && mount -o remount,bind,ro $home; done
mount --rbind /tmp /tmp && mount -o remount,bind,noexec /tmp
mount -o remount,noexec /run
# MPI and Slurm bind ranks to CPUs, so they must see the real ones.
mount -t sysfs -o ro sysfs /mnt && mount --bind /mnt/devices/system /sys/devices/system
ip link add docker0 type bridge && ip address add 172.17.0.1/16 dev docker0 && ip link set docker0 up
"""


def rename_the_third_hosts_rails(machine):
    for hca in machine.rails if machine.name == "node003" else ():
        hca.name = hca.name.replace("mlx5_", "mlx5_1")


@pytest.fixture(scope="module")
def hosts(lab):
    """No trust between them, root's login disabled, read-only homes, noexec /tmp and /run, and a docker0 to avoid."""
    hosts = lab.start_hosts(3, "a800", tuned=True, customize=rename_the_third_hosts_rails)
    for host in hosts:
        host.check_output(HARDEN)
        host.write("/opt/mpi-only/all_reduce_perf", (PROJECT / "tests/lab/mpi_all_reduce.py").read_text(), 0o755)
    return hosts


def inspect(lab, *tool_paths, **variables):
    folders = [*tool_paths, "/opt/mpi-only"]
    results = lab.module("node_facts", {"tool_paths": folders})
    facts = {name: results[name]["ansible_facts"]["node_facts"] for name in sorted(results)}
    run = judged(facts, readiness_tool_paths=folders, **variables)
    run.id = "lab"  # so that one test's lock does not keep the next out
    for node in run.nodes.values():
        node.facts.gpu.devices = node.facts.gpu.devices[:RANKS_PER_HOST]
    return run


def over_ssh(lab):
    def call(node, _step, arguments):
        result = lab.module("collective_benchmark", arguments, pattern=node.name)[node.name]
        assert "problem" in result, result
        return Reply(result)

    return call


def leftovers(host):
    folder = f"{SESSIONS[:-1]}[h]"  # as a pattern, which does not match this very command
    marked = f"grep -lsz -e ^GPU_CLUSTER_READINESS_SESSION= -e '^HOME={folder}' /proc/[0-9]*/environ"
    return host.run(f"{marked}; pgrep -af '{folder}'; ss -Hltn sport = :9001; ls {folder}").stdout


def assert_one_communicator(result, hosts):
    assert result.problem is None, f"{result.reason}\n{result.output_tail}"
    (run,) = result.attempts[0].runs
    assert (run.complete, run.wrong_values, run.ranks) == (True, 0, RANKS_PER_HOST * len(hosts))
    assert run.host_names == [host.name for host in hosts]
    assert result.log.networks == [
        "MPI node001 =mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1",
        "MPI node002 =mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1",
        "MPI node003 =mlx5_12:1,mlx5_13:1,mlx5_15:1,mlx5_16:1",
    ]
    wait_until(lambda: not any(map(leftovers, hosts)), "the session to be gone", 20)


def test_mpirun_needs_no_trust_and_its_sshd_admits_only_the_head(lab, hosts):
    head, member, other = hosts
    ssh = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    assert "Permission denied" in head.run(f"{ssh} {member.address} true").stderr
    call, checked = over_ssh(lab), []

    def check_before_the_run(node, step, arguments):
        if arguments["state"] == "measured":
            login = f"{ssh} -p 9001 -i {SESSIONS}/{arguments['session']}/key {member.address} hostname"
            assert head.check_output(login) == member.name
            assert "Permission denied" in other.run(login).stderr
            assert member.check_output("ss -Hltn sport = :9001").split()[3::5] == [f"{member.address}:9001"]
            assert member.check_output("passwd --status root").split()[1] == "L"
            checked.append(step)
        return call(node, step, arguments)

    (result,) = run_round(inspect(lab), Request([host.name for host in hosts], **SMALL), call=check_before_the_run)
    assert checked and result.launcher == "mpirun"
    assert_one_communicator(result, hosts)


@pytest.mark.parametrize(("name", "flavour", "major"), [("openmpi", "open_mpi", "5"), ("mpich", "mpich", "4")])
def test_other_mpi(lab, hosts, name, flavour, major):
    folder = PROJECT / ".lab/mpi" / name
    if not folder.exists():
        pytest.skip("`make test-other-mpi` installs it")
    run = inspect(lab, f"{folder}/bin")
    found = run.nodes["node001"].facts.tools.mpirun
    assert (found.flavour, found.version[0]) == (flavour, major)
    (result,) = run_round(run, Request([host.name for host in hosts], **SMALL), call=over_ssh(lab))
    assert_one_communicator(result, hosts)


def start_slurm(hosts):
    config = [
        *("ClusterName=lab", f"SlurmctldHost={hosts[0].name}", "SlurmUser=root", "ProctrackType=proctrack/linuxproc"),
        *("TaskPlugin=task/none", "SlurmdParameters=config_overrides", "StateSaveLocation=/var/lib/slurm/slurmctld"),
        *(f"NodeName=gpu{number} NodeHostname={host.name} CPUs=4" for number, host in enumerate(hosts)),
        "PartitionName=other Nodes=ALL Default=YES State=INACTIVE",
        "PartitionName=acceptance Nodes=ALL",
    ]
    for host in hosts:
        host.write("/etc/slurm/slurm.conf", "\n".join([*config, ""]))
        # No plugin here uses cgroups, and only the one for version 1 then leaves them alone.
        host.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        # Debian's Slurm opens the name that only libpmix-dev provides.
        host.check_output("cd /usr/lib/*/pmix2/lib && ln -sf libpmix.so.2 libpmix.so")
        host.check_output(f"systemctl start munge {'slurmctld' if host is hosts[0] else ''} slurmd")
    wait_until(lambda: hosts[0].run("sinfo -h -p acceptance -o '%D %t'").stdout.strip() == "3 idle", "Slurm", 30)
    reserve = "reservation=burn-in starttime=now duration=60 users=root nodes=ALL"
    hosts[0].check_output(f"scontrol create {reserve}")


def test_srun_uses_the_partition_the_reservation_and_slurms_node_names(lab, hosts):
    try:
        start_slurm(hosts)
        run = inspect(lab, readiness_slurm_partition="acceptance", readiness_slurm_reservation="burn-in")
        (result,) = run_round(run, Request([host.name for host in hosts], **SMALL), call=over_ssh(lab))
        assert result.launcher == "srun"
        assert_one_communicator(result, hosts)
        job = hosts[0].check_output("scontrol show job")
        assert "Partition=acceptance" in job and "Reservation=burn-in" in job
    finally:
        for host in hosts:
            host.run("systemctl stop slurmd slurmctld munge")
