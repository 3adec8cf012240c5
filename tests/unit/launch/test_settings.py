"""The choice of launcher, the NCCL environment, and bad input."""

import copy
import subprocess

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch import choice
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.environment import (
    handover,
    node_environment,
)
from lab.simulator import build
from support.engine import validate
from support.modules import run_module
from support.runs import facts_of, judged

GID = "NCCL_IB_GID_INDEX"


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    roots = {name: build(tmp_path_factory.mktemp(name), 1, name, True).roots["node001"] for name in ("a800", "l40s")}
    return {name: (root, facts_of(root)) for name, root in roots.items()}


@pytest.fixture
def node_of(machines):
    def make(profile="a800", tools=None, **variables):
        facts = copy.deepcopy(machines[profile][1])
        facts["tools"].update(tools or {})
        return judged({"node001": facts}, **variables).nodes["node001"]

    return make


def sourced(text, hostname="node001"):
    script = f'uname() {{ echo "$HOST"; }}\n{text}\nunset HOST; env -0'
    done = subprocess.run(["sh", "-c", script], env={"HOST": hostname}, capture_output=True, text=True, check=True)
    pairs = (entry.split("=", 1) for entry in done.stdout.split("\0") if entry)
    return {name: value for name, value in pairs if name not in ("PWD", "SHLVL", "_")}


def gid_findings(node):
    return {finding.status for finding in node.findings if finding.check == "nccl.gid_index"}


def test_the_checklists_site_gets_exact_names(node_of):
    assert sourced(handover([node_of()])) == {
        "NCCL_IB_HCA": "=mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1",
        "NCCL_IB_DISABLE": "0",
        "NCCL_SOCKET_IFNAME": "=bond0",
        "GLOO_SOCKET_IFNAME": "bond0",
        "UCX_NET_DEVICES": "mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1",
        "CUDA_DEVICE_MAX_CONNECTIONS": "1",
    }


def test_the_sites_settings_win_and_null_removes_one(node_of):
    own = {"NCCL_IB_SL": 5, "NCCL_IB_DISABLE": False, "CUDA_DEVICE_MAX_CONNECTIONS": None, "NOTE": "it's $(x) `y`"}
    env = sourced(handover([node_of("l40s", readiness_nccl_env=own)]))
    assert (env["NCCL_IB_TC"], env["NCCL_IB_SL"], env["NCCL_IB_DISABLE"]) == ("106", "5", "0")
    assert env["NOTE"] == own["NOTE"] and "CUDA_DEVICE_MAX_CONNECTIONS" not in env


def test_one_file_serves_nodes_that_differ_whatever_they_call_themselves(node_of):
    usual, also, odd = node_of(), node_of(), node_of(readiness_nccl_env={"UCX_NET_DEVICES": None})
    odd.facts.host.hostname = "odd'; exit 1; *"
    odd.networks.rails[0].device = "mlx5_20"
    text = handover([odd, usual, also])
    assert sourced(text) == node_environment(usual)
    assert sourced(text, odd.facts.host.hostname) == node_environment(odd) != node_environment(usual)


@pytest.mark.parametrize(
    ("version", "conf", "own", "handed_over", "status"),
    [
        ("2.28.7", {}, {}, None, "pass"),
        (None, {}, {}, None, "pass"),
        ("2.18.5", {}, {}, "3", "pass"),
        ("2.28.7", {GID: "3"}, {}, "3", "pass"),
        ("2.28.7", {GID: "5"}, {}, "-1", "warn"),
        ("2.28.7", {}, {GID: 5}, None, "warn"),
        ("2.18.5", {GID: "5"}, {}, "3", "warn"),
        ("2.18.5", {GID: "-1"}, {}, "3", "pass"),
    ],
)
def test_the_gid_is_pinned_only_where_needed_and_never_to_a_stale_slot(
    node_of, version, conf, own, handed_over, status
):
    node = node_of("l40s", {"nccl_version": version, "nccl_conf": conf}, readiness_nccl_env=own)
    assert (node_environment(node).get(GID), gid_findings(node)) == (handed_over, {status})


def test_an_old_nccl_cannot_serve_rails_with_different_gid_slots(machines):
    facts = copy.deepcopy(machines["l40s"][1])
    facts["tools"]["nccl_version"] = "2.18.5"
    rail = judged({"n": facts}).nodes["n"].networks.rails[0].device
    next(port for port in facts["rdma"]["ports"] if port["device"] == rail)["gids"][0]["index"] = 8
    node = judged({"n": facts}).nodes["n"]
    assert (node_environment(node).get(GID), gid_findings(node)) == (None, {"warn"})


@pytest.mark.parametrize(
    ("host", "variables", "seen", "pin"),
    [
        ("2.28.7", {"readiness_container_image": "a"}, {}, "3"),
        ("2.28.7", {"readiness_container_image": "a"}, {"NCCL": "2.20.5"}, "3"),
        ("2.18.5", {"readiness_container_image": "a"}, {"NCCL": "2.21.5"}, None),
        ("2.28.7", {"readiness_framework_image": "a"}, {"NCCL": "2.28.7"}, "3"),
        ("2.28.7", {"readiness_framework_image": "a"}, {"pytorch": "2.8.0", "NCCL of pytorch": "2.27.3"}, None),
        ("2.28.7", {"readiness_framework_image": "a"}, {"tensorflow": "2.15.0"}, "3"),
    ],
)
def test_an_image_has_the_pin_until_its_own_nccl_is_known_to_need_none(node_of, host, variables, seen, pin):
    node = node_of("l40s", {"nccl_version": host}, **variables)
    node.measurements.software.update(seen)
    assert sourced(handover([node])).get(GID) == pin


@pytest.mark.parametrize(
    ("software", "transports", "has_tcp"),
    [
        ({"ucx_lacks_verbs": True}, None, True),
        ({}, "tcp,cuda_copy,cuda_ipc", True),
        ({}, "^ib", True),
        ({}, "^tcp", False),
        ({}, "sm,rc_x,cuda", False),
    ],
)
def test_a_ucx_that_cannot_use_the_rails_is_left_a_device(node_of, software, transports, has_tcp):
    node = node_of(tools={"collective_software": software}, readiness_nccl_env={"UCX_TLS": transports})
    assert node_environment(node)["UCX_NET_DEVICES"] == "mlx5_2:1,mlx5_3:1,mlx5_5:1,mlx5_6:1" + ",bond0" * has_tcp


def test_without_rails_ucx_is_kept_off_dockers_bridge(node_of):
    node = node_of()
    node.networks.rails.clear()
    assert node_environment(node)["UCX_NET_DEVICES"] == "bond0"


def test_infiniband_has_no_gid_finding(node_of):
    assert gid_findings(node_of(readiness_nccl_env={GID: 3})) == set()


@pytest.mark.parametrize(
    ("tools", "variables", "launcher", "obstacle"),
    [
        ({}, {}, "mpirun", None),
        ({"collectives": {}}, {}, "mpirun", "make MPI=1"),
        ({"missing_ssh_tools": ["sshd"]}, {}, "mpirun", "sshd not found"),
        ({"mpirun": {"path": "/opt/intel/mpirun"}}, {}, "mpirun", "not a working Open MPI"),
        ({"collectives": {}}, {"readiness_framework_python": "/opt/train/python"}, "torch", None),
        (
            {"collectives": {}},
            {"readiness_framework_python": "py", "readiness_torch_device_type": "cpu"},
            "mpirun",
            "MPI=1",
        ),
        ({"collectives": {}}, {"readiness_container_image": "nccl:1"}, "container", None),
        ({}, {"readiness_launcher": "container"}, "container", "set readiness_container_image"),
        ({}, {"readiness_container_archive": "/a.tar"}, "container", "set readiness_container_image"),
        (
            {},
            {"readiness_container_image": "a", "readiness_container_url": "https://a.example"},
            "container",
            "checksum",
        ),
        ({}, {"readiness_slurm_partition": "gpu"}, "srun", "srun was not found"),
    ],
)
def test_the_launcher_follows_what_is_present_and_what_is_asked(node_of, tools, variables, launcher, obstacle):
    node = node_of(tools=tools, **variables)
    chosen, obstacles = choice.choose([node, node])
    found = choice.collective_obstacle(node, group=True)
    reason = found and str(found)
    assert (chosen.name, obstacles.get(node.name)) == (launcher, reason)
    assert obstacle in reason if obstacle else reason is None


@pytest.mark.parametrize(
    "variables",
    [
        {"readiness_nccl_env": {"A B": 1}},
        {"readiness_nccl_env": {"A": "1\n2"}},
        {"readiness_nccl_env": {"A": [1]}},
        {"readiness_launcher_port": 70000},
        {"readiness_launcher_port": 901},
        {"readiness_launcher_user": "root"},
        {"readiness_launcher_user": "nobody\nPermitRootLogin yes"},
        {"readiness_launcher_timeout_s": 0},
        {"readiness_container_image": "--privileged"},
        {"readiness_container_checksum": "md5:00"},
    ],
)
def test_a_bad_variable_is_refused_by_name(variables):
    with pytest.raises(UserError, match=next(iter(variables))):
        validate(variables)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"session": "../../etc"}, "session"),
        ({"env": {"A;B": 1}}, "env"),
        ({"address": "192.0.2.1\nPermitRootLogin yes"}, "192.0.2.1"),
        ({"address": "192.0.2.1", "head": {"address": "192.0.2.2", "public_key": "a\nb"}}, "public_key"),
        ({"address": "192.0.2.1", "members": [{"address": "192.0.2.2"}]}, "each of members needs"),
        ({"head": {"address": "192.0.2.2"}}, "needs this node's address"),
        ({"min_bytes": 2, "max_bytes": 1}, "min_bytes"),
        ({"device_count": 0}, "device_count"),
        ({"vendor": "acme"}, "vendor must be one of"),
        ({"container": {"image": "a", "url": "https://files.example/a.tar"}}, "checksum"),
    ],
)
def test_a_bad_option_fails_the_task_before_anything_starts(machines, arguments, message):
    root = machines["a800"][0]
    result = run_module("collective_benchmark", root=str(root), state="prepared", **arguments)
    assert result["failed"] and message in result["msg"]
    assert not (root / "run/gpu_cluster_readiness").exists()


def test_check_mode_starts_and_writes_nothing(tmp_path):
    cluster = build(tmp_path / "c", 1, "a800", True)
    before = cluster.snapshot()
    result = run_module("collective_benchmark", root=str(cluster.roots["node001"]), _ansible_check_mode=True)
    assert (result["changed"], result["attempts"], cluster.snapshot()) == (False, [], before)


def test_the_defaults_measure_every_device_of_a_node(tmp_path):
    root = build(tmp_path / "c", 1, "a800", True).roots["node001"]
    result = run_module("collective_benchmark", root=str(root))
    assert (result["changed"], result["problem"], result["attempts"][0]["runs"][0]["ranks"]) == (False, None, 8)


def test_a_node_without_accelerators_says_so(tmp_path):
    assert run_module("collective_benchmark", root=str(tmp_path))["reason"] == "the node has no accelerator"
