import pytest
import yaml
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.expectation import draft
from support.fleets import among_healthy, facts, finding, fleet, port
from support.runs import problems

OLD = ("h100", "old_driver")


def test_minority_is_named_with_both_counts():
    run = fleet(*[facts()] * 61, *[facts(*OLD)] * 3)

    assert {node for node, *_ in problems(run)} == {"node62", "node63", "node64"}
    assert finding(run, "node62", "compare.versions").observed == "61 nodes have 580.105.08, these 3 have 580.65.06"


def test_tie_blames_nobody():
    run = fleet(facts(), facts(*OLD))
    first, second = (finding(run, node, "compare.versions") for node in run.nodes)

    assert first == second
    assert first.observed.startswith("no majority")
    assert not any(node.has_failed for node in run.nodes.values())


def test_expectation_outranks_the_majority():
    run = fleet(facts(*OLD), facts(), facts(*OLD), readiness_expect={"driver_version": "580.105"})

    assert problems(run) == {(node, "node.as_ordered", "fail", "driver_version") for node in ("node1", "node3")}


def test_all_nodes_can_be_wrong_alike():
    node = facts()
    for number in range(8):
        port(node, f"mlx5_{number}")["rate_gbits_s"] = 200.0

    assert {status for _node, _check, status, _rail in problems(fleet(node, node))} == {"warn"}
    declared = problems(fleet(node, node, readiness_expect={"rail_gbits_s": 400}))
    assert [status for _node, _check, status, _rail in declared] == ["fail"] * 16


def test_declared_counts_and_memory_fail():
    run = fleet(facts(), readiness_expect={"accelerator_count": 16, "rail_count": 4, "host_memory_gib": 4096})

    assert {(check, status) for _, check, status, _ in problems(run)} == {
        ("gpu.count", "fail"),
        ("rdma.rail_count", "fail"),
        ("host.memory_size", "fail"),
    }


def test_draft_holds_the_majority_and_can_be_fed_back():
    variables = yaml.safe_load(draft(among_healthy(facts(*OLD))))

    assert variables["readiness_expect"]["accelerator_count"] == 8
    assert problems(among_healthy(facts(*OLD), **variables)) == {("node2", "node.as_ordered", "fail", "driver_version")}


def test_draft_of_several_pools_declares_nothing_for_all():
    text = draft(fleet(facts(), facts("l40s")))

    assert yaml.safe_load(text) == {"readiness_expect": {}}
    assert "NVIDIA L40S" in text


def test_draft_carries_no_template_from_a_node():
    node = facts()
    node["host"]["kernel"] = "{{ lookup('pipe', 'id') }}"

    assert "{{" not in draft(fleet(node))


IMAGES = {"readiness_container_image": "tests:1", "readiness_framework_image": "train:1"}
PLUGIN = {"network plugin": "build 0a0a0a0a", "UCX": "build 0b0b0b0b"}


def edited(path, value):
    node = facts()
    *parents, key = path.split("/")
    holder = node
    for parent in parents:
        holder = holder[parent]
    holder[key] = value
    return node


def differences(odd, **variables):
    found = problems(among_healthy(odd, **variables))
    assert {problem[:3] for problem in found} <= {("node2", "compare.versions", "warn")}
    return {component for *_, component in found}


@pytest.mark.parametrize(
    ("path", "value", "subject", "reaches_images"),
    [
        ("tools/collective_software/versions/NCCL", "2.27.3", "NCCL", False),
        ("tools/collective_software/versions/benchmark", "build 01234567", "benchmark", False),
        ("tools/collective_software/verbs/libibverbs", "1.14.39.0", "libibverbs", False),
        ("tools/collective_software/plugins/libnccl-net.so", PLUGIN, "network plugin", False),
        ("tools/mpirun/version", "5.0.3", "MPI", False),
        ("gpu/software/cudnn/version", "9.1.0", "cuDNN", False),
        ("gpu/gpudirect/peer_memory_module", "nv_peer_mem", "peer memory", True),
        ("software/rdma_driver", "23.10-3.2.2", "loaded RDMA driver", True),
    ],
)
def test_what_a_collective_loads_is_compared_where_it_is_loaded(path, value, subject, reaches_images):
    assert differences(edited(path, value)) == {subject}
    assert differences(edited(path, value), **IMAGES) == ({subject} if reaches_images else set())


def test_a_plugin_counts_only_once_nccl_is_told_to_open_it():
    odd = edited("tools/collective_software/plugins/libnccl-net-ofi.so", PLUGIN)
    odd["gpu"]["software"]["nccl"]["plugin_interfaces"] = [9, 10]
    odd["gpu"]["software"]["network_plugins"] = [{"path": "/usr/lib/libnccl-net-ofi.so", "plugin_interfaces": [4]}]

    assert differences(odd) == set()
    told = problems(among_healthy(odd, readiness_nccl_env={"NCCL_NET_PLUGIN": "ofi"}))
    assert {check for _node, check, *_ in told} == {"compare.versions", "software.nccl_plugin"}
