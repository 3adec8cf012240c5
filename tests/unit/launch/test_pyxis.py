"""The launcher pyxis, on the simulator's srun."""

import hashlib

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective.pyxis import enroot_name
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective.session import SCRATCH_FOLDER
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.collective import validity
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch import choice
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model import software
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.launchers import PyxisLauncher
from lab.simulator.assemble import COLLECTIVE_TESTS
from lab.simulator.tools.srun import SQUASHFS
from support.fleets import facts, fleet
from support.images import IMAGE, move_into_image, with_pyxis, with_slurm, without_docker
from support.launch import only_run, plant_tool, run_round
from support.modules import run_module

A, B = "node001", "node002"
FILE = "/srv/tests.sqsh"
NAMED, IN_PARTITION = {"container_image": IMAGE}, {"container_image": IMAGE, "slurm_partition": "gpu"}


def bare(machine):
    with_pyxis(machine)
    without_docker(machine)
    move_into_image(machine, *COLLECTIVE_TESTS, "mpirun")
    machine.files[FILE] = SQUASHFS + IMAGE
    machine.cpus = 16


def test_nodes_with_neither_docker_nor_the_benchmark_prove_ranks_and_transport(site):
    cluster, run = site(faults=["2:socket_fallback"], customize=bare, readiness_container_image=IMAGE)
    left_over = cluster.roots[B] / SCRATCH_FOLDER[1:] / "before-a-restart"
    left_over.mkdir(parents=True)

    (result,) = run_round(run, LaunchRequest([A, B]))

    assert (only_run(result).ranks, result.launcher, result.log.socket_hosts) == (16, "pyxis", [B])
    words = result.command.split()
    assert {"--no-container-mount-home", "--no-container-remap-root", "--gres=gpu:8"} <= set(words)
    assert not any((root / SCRATCH_FOLDER[1:]).exists() for root in cluster.roots.values())


def test_one_node_runs_a_squashfs_file_that_is_what_it_should_be(site):
    checksum = f"sha256:{hashlib.sha256((SQUASHFS + IMAGE).encode()).hexdigest()}"
    cluster, run = site(1, customize=bare, readiness_container_archive=FILE, readiness_container_checksum=checksum)

    (result,) = run_round(run, LaunchRequest([A]))

    assert (only_run(result).ranks, result.image_ids) == (8, {A: checksum})
    assert {"--ntasks=1", "--cpus-per-task=16"} <= set(result.command.split())
    for content, reason in ((SQUASHFS, "has checksum"), ("a tar file", "not a squashfs file")):
        cluster.node(A).write(FILE, content)
        assert reason in run_round(run, LaunchRequest([A]))[0].reason


def test_an_image_without_the_benchmark_or_one_that_never_arrives_is_no_fault_of_the_node(site, monkeypatch):
    cluster, run = site(1, customize=bare, readiness_container_image="registry.example#other:1")
    (lacking,) = run_round(run, LaunchRequest([A]))
    plant_tool(cluster.roots[A], "srun", "exec sleep 600")
    monkeypatch.setattr(PyxisLauncher, "start_s", 1 - LaunchRequest([A]).timeout_s)
    (late,) = run_round(run, LaunchRequest([A]))

    for result, reason in ((lacking, "all_reduce_perf is not installed in the image"), (late, "did not start")):
        defect = validity.examine(result, logs_rails=True).defect
        assert defect.flaw is validity.Flaw.NOT_STARTED and reason in defect.seen


def test_a_slurm_without_the_plugin_runs_the_hosts_benchmark_as_before(site):
    _, run = site(customize=with_slurm, readiness_launcher="srun", readiness_container_image=IMAGE)

    (result,) = run_round(run, LaunchRequest([A, B]))

    assert (only_run(result).hosts, result.launcher, "--container" in result.command) == (2, "srun", False)


@pytest.mark.parametrize(
    ("has", "variables", "launcher", "obstacle"),
    [
        ("docker", IN_PARTITION, "container", None),
        ("docker pyxis", NAMED, "container", None),
        ("docker pyxis", IN_PARTITION, "pyxis", None),
        ("docker pyxis", {**IN_PARTITION, "container_archive": "/a.tar"}, "container", None),
        ("docker pyxis", {**IN_PARTITION, "launcher": "container"}, "container", None),
        ("docker pyxis", {**NAMED, "launcher": "srun"}, "pyxis", None),
        ("docker pyxis", {"container_archive": FILE}, "pyxis", None),
        ("pyxis", NAMED, "pyxis", None),
        ("pyxis", {"slurm_partition": "gpu"}, "srun", None),
        ("pyxis", {}, "mpirun", None),
        ("pyxis", {**NAMED, "container_archive": "/a.tar", "launcher": "pyxis"}, "pyxis", ".sqsh file"),
        ("docker", {"container_archive": FILE}, "pyxis", "does not show pyxis"),
        ("", NAMED, "container", "Docker is not running"),
    ],
)
def test_pyxis_is_chosen_where_a_user_expects_it(has, variables, launcher, obstacle):
    found = facts()
    found["tools"]["srun"] = "/usr/bin/srun"
    found["activity"]["slurm"] = {"node_name": "gpu1", "state": "IDLE+DRAIN", "has_pyxis": "pyxis" in has}
    found["software"]["docker"]["is_running"] = "docker" in has
    node = fleet(found, **{f"readiness_{name}": value for name, value in variables.items()}).nodes["node1"]

    chosen, obstacles = choice.choose([node, node])

    assert (chosen.name, software.benchmarks_in_image(node)) == (launcher, launcher in ("container", "pyxis"))
    assert obstacle in obstacles["node1"] if obstacle else not obstacles


@pytest.mark.parametrize(
    ("name", "for_enroot"),
    [
        ("nvcr.io/nvidia/pytorch:24.07-py3", "nvcr.io#nvidia/pytorch:24.07-py3"),
        ("nvcr.io#nvidia/pytorch", "nvcr.io#nvidia/pytorch"),
        ("mirror:5000/tests:1@sha256:0a", "mirror:5000#tests:sha256:0a"),
        ("localhost/tests", "localhost#tests"),
        ("team/tests:1.2", "team/tests:1.2"),
        ("docker.io/team/tests", "team/tests"),
        ("tests:1.2", "tests:1.2"),
    ],
)
def test_an_images_name_is_spelled_for_enroot(name, for_enroot):
    assert enroot_name(name) == for_enroot


@pytest.mark.parametrize(
    ("launcher", "container", "message"),
    [
        ("pyxis", None, "pyxis needs container"),
        ("pyxis", {"image": IMAGE, "archive": "/a.tar"}, ".sqsh file"),
        ("mpirun", {"archive": "/a.tar"}, "container needs image"),
    ],
)
def test_the_module_refuses_an_image_that_the_launcher_cannot_use(tmp_path, launcher, container, message):
    result = run_module("collective_benchmark", root=str(tmp_path), launcher=launcher, container=container)

    assert message in result["msg"]
