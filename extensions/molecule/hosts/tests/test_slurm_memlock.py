"""The verdict on Slurm's locked memory, beside the limit that a real job gets."""

import json

import pytest
from lab.namespace_hosts.image import USER
from lab.namespace_hosts.slurm import start_slurm
from support.fleets import facts, fleet
from support.runs import PROJECT

READ = f"""
import dataclasses, json, sys
sys.path.insert(0, {str(PROJECT)!r})
from plugins.module_utils._base.host import Host
from plugins.module_utils._probes import memlock
print(json.dumps(dataclasses.asdict(memlock.probe(Host()))))
"""
SUBMIT = f"runuser -u {USER} -- sh -c 'ulimit -l 64; srun --partition=acceptance --chdir=/ sh -c \"ulimit -l\"'"


@pytest.fixture(scope="module")
def node(lab):
    return lab.start_hosts(1)[0]


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([], "unknown"),
        (["PropagateResourceLimitsExcept=MEMLOCK"], "pass"),
        (["PropagateResourceLimits=NONE", "PropagateResourceLimitsExcept=STACK"], "unknown"),
    ],
)
def test_it_passes_only_if_a_job_from_a_limited_shell_gets_slurmds_limit(node, lines, status):
    start_slurm([node], *lines)
    gathered = facts("h100")
    gathered["host"]["memlock"] = limits = json.loads(node.check_output("python3 -c %s", READ))
    of_slurmd = str(limits["daemons_kib"]["slurmd"]).replace("-1", "unlimited")
    assert of_slurmd != "64" and node.check_output(SUBMIT) == {"pass": of_slurmd, "unknown": "64"}[status]

    limits["daemons_kib"]["slurmd"] = -1  # The machine may forbid that, and it is judged by itself.
    found = [it for it in fleet(gathered).nodes["node1"].findings if it.check == "settings.memlock_of_jobs"]
    assert [it.status for it in found if it.is_problem] == ([] if status == "pass" else [status])
