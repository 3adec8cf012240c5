"""What the launchers' tests on namespace hosts share."""

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from support.runs import PROJECT, judged

from .host import wait_until

SESSIONS = "/run/gpu_cluster_readiness/launch"
RANKS_PER_HOST = 2
SMALL = {"min_bytes": 4096, "max_bytes": 4096}

# MPI and Slurm bind ranks to CPUs, so they must see the real ones.
REAL_CPUS = "mount -t sysfs -o ro sysfs /mnt && mount --bind /mnt/devices/system /sys/devices/system"
HARDEN = f"""
set -e
passwd --lock nobody && passwd --lock root && usermod --shell /usr/sbin/nologin root
echo 'PermitRootLogin no' > /etc/ssh/sshd_config.d/no-root.conf && systemctl reload ssh
for home in /root /home; do mount --rbind $home $home && mount -o remount,bind,ro $home; done
mount --rbind /tmp /tmp && mount -o remount,bind,noexec /tmp
mount -o remount,noexec /run
echo 'btl_tcp_if_exclude = lo,docker0' >> /etc/openmpi/openmpi-mca-params.conf
{REAL_CPUS}
ip link add docker0 type bridge && ip address add 172.17.0.1/16 dev docker0 && ip link set docker0 up
install -m 660 -g video /dev/null /dev/nvidia0
"""
# Notes who it is. The simulated GPUs show load in the head's first run, but elsewhere only in a longer one.
RANK = """#!/bin/sh
powers=$(grep -E '^(CapEff|NoNewPrivs)' /proc/self/status | cut -f2 | xargs)
echo "$(id -un) $(id -Gn) $powers $(ulimit -l)" >> /var/tmp/ranks/$(id -u)
if [ "$(hostname)" = node001 ] || [ "${10}" != 20 ]; then /opt/nccl_tests/build/all_reduce_perf >/dev/null; fi
exec /opt/mpi-only/real "$@"
"""


def rename_the_third_hosts_rails(machine):
    for hca in machine.rails if machine.name == "node003" else ():
        hca.name = hca.name.replace("mlx5_", "mlx5_1")


def start_hardened_hosts(lab, ipv6=False, customize=rename_the_third_hosts_rails):
    """No trust between them, root's login disabled, read-only homes, noexec /tmp and /run, and a docker0 to avoid."""
    hosts = lab.start_hosts(3, "a800", ipv6, tuned=True, customize=customize)
    for host in hosts:
        host.check_output(HARDEN)
        host.write("/opt/mpi-only/all_reduce_perf", RANK, 0o755)
        host.write("/opt/mpi-only/real", (PROJECT / "tests/lab/mpi_all_reduce.py").read_text(), 0o755)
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
    named = f"{marked} | cut -d/ -f3 | xargs -r ps -o args= -p"
    return host.run(f"{named}; pgrep -af '{folder}'; ss -Hltn sport = :9001; ls {folder}").stdout


def assert_one_communicator(result, hosts):
    assert result.problem is None, f"{result.reason}\n{result.output}"
    (run,) = result.attempts[0].runs
    assert (run.complete, run.wrong_values, run.ranks) == (True, 0, RANKS_PER_HOST * len(hosts))
    assert run.host_names == [host.name for host in hosts]
    assert result.log.networks == [
        "MPI node001 =mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1",
        "MPI node002 =mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1",
        "MPI node003 =mlx5_12:1,mlx5_13:1,mlx5_15:1,mlx5_16:1",
    ]
    assert {name: len(watch.samples) for name, watch in result.watch.items()} == {host.name: 8 for host in hosts}
    wait_until(lambda: not any(map(leftovers, hosts)), "the session to be gone")
