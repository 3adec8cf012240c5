"""Whose limit on locked memory a Slurm job gets. The namespace hosts hold the same verdicts to real jobs."""

from dataclasses import asdict

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes import memlock
from lab.simulator import build
from support.fleets import facts, finding, fleet
from support.runs import problems

ONLY, EXCEPT = "PropagateResourceLimits", "PropagateResourceLimitsExcept"
UNKNOWN = {("node1", "settings.memlock_of_jobs", "unknown", "submit hosts")}


@pytest.fixture(scope="module")
def facts_with(tmp_path_factory):
    cluster = build(tmp_path_factory.mktemp("slurm") / "c", 1, "h100", True)

    def gather(**quirks):
        with cluster.node("node001").changing() as machine:
            machine.quirks = quirks
        gathered = facts("h100")
        gathered["host"]["memlock"] = asdict(memlock.probe(Host(str(cluster.roots["node001"]))))
        return gathered

    return gather


@pytest.mark.parametrize(
    ("conf", "found"),
    [
        ({}, UNKNOWN),
        ({ONLY: "NOFILE,MEMLOCK"}, UNKNOWN),
        ({EXCEPT: "NONE"}, UNKNOWN),
        ({ONLY: "NONE", EXCEPT: "STACK"}, UNKNOWN),
        ({ONLY: "NONE"}, set()),
        ({ONLY: "NOFILE"}, set()),
        ({EXCEPT: "ALL"}, set()),
        ({ONLY: "ALL", EXCEPT: "STACK,RLIMIT_MEMLOCK"}, set()),
    ],
)
def test_a_limit_that_comes_from_the_submit_host_leaves_the_node_unproven(facts_with, conf, found):
    run = fleet(facts_with(slurm_conf=conf))
    assert problems(run) == found
    assert run.status(run.nodes["node1"]) == ("unproven" if found else "audited")


def test_a_site_can_state_its_submit_hosts_limit(facts_with):
    assert problems(fleet(facts_with(slurm_conf={}), readiness_slurm_submit_memlock_unlimited=True)) == set()


def test_a_node_without_rdma_needs_no_locked_memory(facts_with):
    gathered = facts_with(slurm_conf={})
    gathered["rdma"]["ports"] = []
    assert not problems(fleet(gathered)) & UNKNOWN


def test_a_controller_that_does_not_answer_is_no_pass(facts_with):
    found = finding(fleet(facts_with(slurmctld_down=True)), "node1", "settings.memlock_of_jobs")
    assert (found.status, "Unable to contact slurm controller" in found.observed) == ("unknown", True)
