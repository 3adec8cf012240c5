"""A real Slurm cluster on namespace hosts."""

from .host import wait_until


def start_slurm(hosts):
    """The first host is also the controller. Slurm calls the hosts gpu0, gpu1, ..."""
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
        host.check_output(f"systemctl start munge {'slurmctld' if host is hosts[0] else ''} slurmd")
    wait_until(
        lambda: hosts[0].run("sinfo -h -p acceptance -o '%D %t'").stdout.strip() == f"{len(hosts)} idle", "Slurm"
    )
