"""A cluster at work under real Slurm: a fault under a job, the watch, the drain, the repair and the return."""

from lab.namespace_hosts.host import wait_until
from lab.namespace_hosts.image import USER
from lab.namespace_hosts.slurm import start_slurm
from support.runs import PROJECT

PORT = "/sys/class/infiniband/mlx5_3/ports/1"
OURS = "readiness: rdma.port_state (mlx5_3)"
WAIVER = {"check": "settings.memlock_of_jobs", "reason": "the hosts cannot raise the limit of the machine"}


def set_port(host, state, physical_state):
    host.check_output(f"echo '{state}' > {PORT}/state && echo '{physical_state}' > {PORT}/phys_state")


def test_a_failed_node_is_drained_under_its_job_and_returned_after_its_repair(lab, tmp_path):
    hosts = controller, working, serviced = lab.start_hosts(3, "a800", tuned=True)
    start_slurm(hosts, "PropagateResourceLimitsExcept=MEMLOCK")

    def run(playbook, *arguments, **variables):
        variables.update(playbook=PROJECT / f"{playbook}.yml", readiness_report_dir=str(tmp_path))
        return lab.play(*arguments, readiness_waivers=[WAIVER], **variables)

    def states():
        listed = controller.check_output("sinfo -h -N -p acceptance -o '%T %E'")
        return [line.partition(", since ")[0] for line in listed.splitlines()]

    def set_ports(*state):
        for host in (working, serviced):
            set_port(host, *state)

    submit = "sbatch --parsable -p acceptance -w gpu1 --exclusive --output=/dev/null --chdir=/ --wrap='sleep 3000'"
    job = controller.check_output(f"sudo -u {USER} {submit}")
    wait_until(lambda: working.run("pgrep -fx 'sleep 3000'").rc == 0, "the job to start")
    set_ports("1: DOWN", "2: Polling")
    watched = run("cluster_watch", "--skip-tags", "fabric")
    assert watched.returncode == 2 and "1 audited, 2 not ready of 3" in watched.output, watched.output
    assert "At work: node002" in watched.output

    capped = run("cluster_drain")
    assert capped.returncode == 2 and "the cap is 1" in capped.output, capped.output
    assert states() == ["idle none", "allocated none", "idle none"]

    controller.check_output("scontrol update nodename=gpu2 state=drain reason='readiness: new disks, ask the desk'")
    drained = run("cluster_drain")
    assert drained.returncode == 0 and "Left alone: node003" in drained.output, drained.output
    assert states() == ["idle none", f"draining {OURS}", "drained readiness: new disks, ask the desk"]
    assert controller.check_output(f"squeue -h -j {job} -o %T") == "RUNNING"
    assert working.run("pgrep -fx 'sleep 3000'").rc == 0

    # While a node is off for its repair, Slurm sets it DOWN and keeps our reason.
    controller.check_output(f"scancel {job}")
    wait_until(lambda: states()[1] == f"drained {OURS}", "the job to end")
    reason = controller.check_output("sinfo -h -N -p acceptance -n gpu1 -o %E")
    controller.check_output("scontrol update nodename=gpu1 state=down reason=%s", reason)
    set_ports("4: ACTIVE", "5: LinkUp")
    checked = run("cluster_ready", "--check", "--limit", "node002,node003", "--skip-tags", "fabric")
    assert checked.returncode == 0, checked.output

    returned = run("cluster_drain")
    assert returned.returncode == 0 and "Returned node002 in Slurm" in returned.output, returned.output
    wait_until(lambda: states()[1] == "idle none", "the node to register again")
    assert states()[2] == "drained readiness: new disks, ask the desk"
