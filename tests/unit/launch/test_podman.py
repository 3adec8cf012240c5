"""Nodes that run their containers with Podman."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes.container_engine import engine, run_command
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.registry import VENDORS
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from lab.simulator.tools.containers import CONTAINERS
from support.fleets import facts, finding, fleet
from support.images import IMAGE, with_podman
from support.launch import only_run, plant_tool, run_round

CONTAINERS_EXPECTED = {"readiness_expect": {"containers": True}}


def test_a_node_with_podman_passes_and_runs_the_benchmark(site):
    cluster, run = site(1, customize=with_podman, readiness_container_image=IMAGE, **CONTAINERS_EXPECTED)
    found = finding(run, "node001", "software.docker")

    (result,) = run_round(run, LaunchRequest(["node001"]))

    assert (found.status, found.observed) == ("pass", "Podman 4.9.4")
    assert (only_run(result).hosts, result.launcher) == (1, "container")
    assert result.image_ids["node001"].startswith("sha256:")  # as on a node with Docker, with which it is compared
    assert list(cluster.roots["node001"].glob(f"{CONTAINERS[1:]}/*")) == []


@pytest.mark.parametrize(
    ("tools", "chosen"),
    [("podman", "podman"), ("podman docker", "podman"), ("podman docker dockerd", "docker"), ("docker", "docker")],
)
def test_podman_does_not_stand_in_for_a_docker_daemon_that_is_down(tmp_path, tools, chosen):
    for tool in tools.split():
        plant_tool(tmp_path, tool, "exit 1")

    assert engine(Host(str(tmp_path))) == chosen


def test_podman_gets_the_gpus_as_a_device_and_no_limit_that_docker_lacks(tmp_path):
    plant_tool(tmp_path, "podman", "exit 1")
    host = Host(str(tmp_path))

    assert VENDORS["nvidia"].suite.container_arguments(host)[:2] == ["--device", "nvidia.com/gpu=all"]
    assert run_command(host) == ["podman", "run", "--pids-limit=-1", "--security-opt=label=disable"]


@pytest.mark.parametrize(("variables", "status"), [(CONTAINERS_EXPECTED, "fail"), ({}, "not_applicable")])
def test_a_broken_podman_fails_only_where_jobs_need_it(variables, status):
    node = facts()
    problem = {"subject": "podman", "kind": "failed", "source": "podman --version", "reason": "exited with 127"}
    node["software"].update(docker=None, problems=[problem])

    assert finding(fleet(node, **variables), "node1", "software.docker").status == status
