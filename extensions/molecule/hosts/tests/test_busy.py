"""What real Slurm says about a node, as the guard reads it."""

from lab.namespace_hosts.host import wait_until
from lab.namespace_hosts.image import USER
from lab.namespace_hosts.slurm import start_slurm
from support.runs import PROJECT

ASK = f"""
import sys
sys.path.insert(0, {str(PROJECT)!r})
from plugins.module_utils._guard.guard import Guard
from plugins.module_utils._base.host import Host
print(getattr(Guard(Host(), slurm_job_id=sys.argv[2]), sys.argv[1])())
"""


def test_only_a_node_that_is_drained_reserved_or_ours_is_loaded(lab):
    (node,) = lab.start_hosts(1)
    start_slurm([node])

    def reason(question="before_load", own_job=""):
        return node.check_output("python3 -c %s %s %s", ASK, question, own_job)

    assert "may start a job at any moment (state IDLE)" in reason()

    node.check_output("scontrol create reservation=burn-in starttime=now duration=60 users=root nodes=ALL")
    wait_until(lambda: reason() == "None", "the reservation to count")
    node.check_output("scontrol delete reservation=burn-in")

    submit = "sbatch --parsable --partition=acceptance --output=/dev/null --chdir=/ --wrap='sleep 600'"
    job = node.check_output(f"sudo -u {USER} {submit}")
    wait_until(lambda: node.run("pgrep -x sleep").rc == 0, "the job to start")
    allocated = f"Slurm has allocated the node to job {job} of {USER}"
    assert (reason(), reason("during_load"), reason(own_job=job)) == (allocated, allocated, "None")

    node.check_output("scontrol update nodename=gpu0 state=drain reason=acceptance")
    assert reason() == allocated
    node.check_output(f"scancel {job}")
    wait_until(lambda: reason() == "None", "the drained node to be free")
