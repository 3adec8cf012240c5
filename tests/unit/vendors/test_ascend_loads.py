"""roce_test and hccl_test on nodes where the real tools refuse, linger or run out of memory."""

import copy

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.ping import Ping, from_own_ports
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard.guard import Guard
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.registry import OWN_PORTS, VENDORS
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.suite import Workload
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.collective.nodes_and_pairs import (
    WithinNodes,
)
from lab.simulator import build
from support.ladder import benchmark_problems, play_rdma, play_within_nodes
from support.modules import run_module
from support.runs import facts_of, inspected, judged

GIB = 1 << 30
NOTE = "/run/gpu_cluster_readiness/roce_test.NPU1.server"
TABLE = """the minbytes is 1024, maxbytes is 2048, iters is 20, warmup_iters is 5
data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:
1024              | 20.00          | 0.05120              | success
2048              | 21.00          | 0.09752              | success
"""


def small_cluster(folder, *faults, nodes=1, change=lambda machine: None):
    """Of servers with two NPUs."""

    def customize(machine):
        for npu in machine.accelerators[2:]:
            machine.pci.remove(machine.device(npu.address))
        del machine.accelerators[2:]
        change(machine)

    return build(folder, nodes, "ascend910b", True, faults, customize)


def between_own_ports(cluster, **options):
    root = str(cluster.roots["node001"])
    first, second = (npu.port.address.partition("/")[0] for npu in cluster.node("node001").machine.accelerators)
    sides = {"rails": [{"device": "NPU0", "peer": second}], "peer_rails": [{"device": "NPU1", "peer": first}]}
    assert not run_module("rdma_bandwidth", root=root, tool="hccn_tool", **sides, **options).get("failed")
    return run_module("rdma_bandwidth", root=root, state="collected")


def device_tests(cluster):
    return [npu.port.tests for npu in cluster.node("node001").machine.accelerators]


def test_ipv6_ports_are_pinged_and_paired_and_a_slow_one_is_named(tmp_path):
    faults = ("all:npu_ipv6", "1:npu_short_of_memory:0", "2:slow_rail:NPU1")
    cluster = small_cluster(tmp_path, *faults, nodes=3)
    pings = [Ping("NPU0", "2001:db8:1::2"), Ping("NPU0", "2001:db8:1::9")]
    assert [it.state for it in from_own_ports(Host(str(cluster.roots["node001"])), OWN_PORTS["hccn_tool"], pings)] == [
        "answered",
        "silent",
    ]
    run = inspected(cluster)
    play_rdma(run)
    assert set(benchmark_problems(run)) == {("node002", "rail_bandwidth", "fail", "NPU1")}
    assert run.nodes["node001"].measurements.rails["NPU0"].gbits_s == pytest.approx(196, rel=0.03)


@pytest.mark.parametrize("knows_service_level", [True, False])
def test_each_end_gets_the_fabric_settings_that_it_takes(tmp_path, knows_service_level):
    def change(machine):
        machine.driver.knows_service_level = knows_service_level

    cluster = small_cluster(tmp_path, "1:npu_short_of_memory:1", change=change)
    result = between_own_ports(cluster, traffic_class=100, service_level=3)
    sent = [result[side][0]["sent"] for side in ("rails", "peer_rails")]
    assert [it["average_gbits_s"] for it in sent] == pytest.approx([196, 196], rel=0.03)
    assert ["-tclass 100" in it["command"] for it in sent] == [True, False]
    assert ["-S 3" in it["command"] for it in sent] == [knows_service_level] * 2


def test_somebody_elses_test_makes_the_node_busy_and_goes_on(tmp_path):
    cluster = small_cluster(tmp_path, "1:npu_foreign_test:1")
    assert "hccn_tool -i 1 -roce_test reset" in between_own_ports(cluster, peer_timeout_s=2)["busy"]
    assert (device_tests(cluster), cluster.node("node001").machine.harm) == ([{}, {"server": "foreign"}], [])


def test_a_server_that_nobody_reached_is_ended_on_the_device(tmp_path):
    cluster = small_cluster(tmp_path, "1:npu_wrong_vlan:1")
    result = between_own_ports(cluster, peer_timeout_s=1, duration_s=1)
    assert (result["busy"], result["rails"][0]["sent"]["average_gbits_s"]) == (None, None)
    assert device_tests(cluster) == [{}, {}]
    assert not cluster.node("node001").exists(NOTE)


def left_by_a_killed_job(tmp_path):
    cluster = small_cluster(tmp_path, change=lambda it: it.accelerators[1].port.tests.update(server="started"))
    cluster.node("node001").write(NOTE, "")
    return cluster


def test_our_own_left_over_test_is_ended_first(tmp_path):
    cluster = left_by_a_killed_job(tmp_path)
    assert between_own_ports(cluster)["rails"][0]["sent"]["average_gbits_s"] == pytest.approx(196, rel=0.03)
    assert device_tests(cluster) == [{}, {}]


def test_a_test_that_somebody_waits_for_is_seen_and_never_reset(tmp_path):
    cluster = left_by_a_killed_job(tmp_path)
    node = cluster.node("node001")
    node.write("/proc/7001/comm", "hccn_tool\n")
    node.write("/proc/7001/cmdline", "\0".join(["hccn_tool", "-i", "1", "-roce_test", "ib_send_bw", "-tcp", ""]))
    node.write("/proc/7001/environ", "USER=root\0")
    assert "hccn_tool" in inspected(cluster).nodes["node001"].busy.reason
    assert "hccn_tool" in Guard(Host(node.root)).before_load()
    between_own_ports(cluster, ignore_busy=True, peer_timeout_s=1)
    assert device_tests(cluster)[1] == {"server": "started"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    def with_128_gib(machine):
        machine.memory_kib = 128 << 20

    return build(tmp_path_factory.mktemp("server"), 1, "ascend910b", True, customize=with_128_gib)


def test_hccl_test_fits_the_host_and_its_buffer_and_checks_every_size(server):
    run = inspected(server)
    play_within_nodes(run)
    assert benchmark_problems(run) == {}
    (result,) = run.nodes["node001"].measurements.collectives
    assert result.busbw_gbytes_s == pytest.approx(0.8 * 196, rel=0.04)


def test_the_largest_message_suits_the_smallest_node(server):
    healthy = facts_of(server.roots["node001"])

    def largest(host_gib, device_gib, **variables):
        small = copy.deepcopy(healthy)
        small["host"]["memory_mib"] = host_gib << 10
        small["gpu"]["devices"][3]["memory_mib"] = device_gib << 10
        large = {**healthy, "host": {**healthy["host"], "memory_mib": 2 << 20}}
        run = judged({"large": large, "small": small}, **variables)
        return WithinNodes(run, "pool", list(run.nodes.values())).request(("large",)).max_bytes

    assert [largest(2048, 64), largest(32, 64)] == [GIB, GIB // 2]
    asked = {"readiness_collective_max_bytes": 8 * GIB}
    assert [largest(*sizes, **asked) for sizes in ((2048, 64), (2048, 32), (128, 64))] == [8 * GIB, 4 * GIB, 2 * GIB]


def parsed(text):
    (run,) = VENDORS["ascend"].suite.parse(text, Workload(), 8).runs
    return run


def test_a_rank_that_fails_beside_a_whole_table_voids_it():
    run = parsed(
        f"{TABLE}acl interface return err ./opbase_test/hccl_allreduce_rootinfo_test.cc:76, retcode: 207001.\n"
    )
    assert not run.complete
    assert "207001" in run.failure


@pytest.mark.parametrize("rest", ["1024              | 1.00           | 1.02400              | failed", "10"])
def test_another_ranks_wrong_values_count_and_are_no_row(rest):
    run = parsed(f"{TABLE}local rank_id 5, check result failed, {rest}\n")
    assert (run.wrong_values, [row.bytes for row in run.rows]) == (1, [1024, 2048])
