"""The real modules and the stand-in tools, in process."""

import time

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base import jobs
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from lab.simulator import build
from support.ladder import benchmark_problems, play_rdma, play_within_nodes
from support.launch import plant_tool, processes_under
from support.modules import run_module
from support.runs import inspected

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def call(cluster, name, **arguments):
    return run_module("rdma_bandwidth", root=str(cluster.roots[name]), **arguments)


def start(cluster, name, rails, **arguments):
    peer = cluster.node("node002" if name == "node001" else "node001").machine.address
    return call(cluster, name, peer=peer, sends_first=name == "node001", rails=rails, **arguments)


@pytest.fixture
def pair(tmp_path):
    return build(tmp_path / "cluster", 2, "a800", tuned=True)


def test_a_pair_is_measured_both_ways_pinned_and_leaves_nothing(pair):
    for name in pair.roots:
        assert start(pair, name, [{"device": "mlx5_6"}])["changed"] is False
    for name, root in pair.roots.items():
        result = call(pair, name, state="collected")
        (rail,) = result["rails"]
        assert [rail[way]["average_gbits_s"] for way in ("sent", "received")] == [pytest.approx(195, abs=2)] * 2
        assert rail["sent"]["command"].startswith(("numactl --cpunodebind=1 ", "taskset -c "))
        assert (result["changed"], result["busy"], result["port_errors"]) == (False, None, {})
        assert Host(str(root)).list_dir(jobs.JOBS_FOLDER) == []


def test_a_dead_rail_at_the_peer_does_not_hold_up_the_others(tmp_path):
    cluster = build(tmp_path / "cluster", 2, "a800", tuned=True, faults=["2:rail_down:mlx5_2"])
    for name in cluster.roots:
        start(cluster, name, [{"device": "mlx5_2"}, {"device": "mlx5_3", "turn": 1}], duration_s=1, peer_timeout_s=15)
    here, there = (call(cluster, name, state="collected")["rails"] for name in cluster.roots)
    assert here[0]["sent"]["found_no_server"]
    assert there[0]["received"]["error"] == "Port number 1 state is Down"
    assert all(rails[1]["sent"]["average_gbits_s"] > 190 for rails in (here, there))


@pytest.mark.parametrize("name", ["node001", "node002"])
def test_a_peer_that_never_comes_is_a_result(pair, name):
    start(pair, name, [{"device": "mlx5_2"}], duration_s=1, peer_timeout_s=1)
    (rail,) = call(pair, name, state="collected")["rails"]
    assert (rail["sent"] or rail["received"])["error"]
    assert not processes_under(pair.roots[name])


def test_without_a_controller_the_server_ends_by_its_own_deadline(pair):
    host = Host(str(pair.roots["node002"]))
    start(pair, "node002", [{"device": "mlx5_2"}], duration_s=1, peer_timeout_s=1, start_window_s=0)
    deadline = time.monotonic() + 120
    while not host.exists(f"{jobs.JOBS_FOLDER}/rdma_bandwidth/outcome") and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not processes_under(host.root)
    assert "deadline" in call(pair, "node002", state="collected")["msg"]


def test_benchmark_on_busy_gpus_starts_nothing(tmp_path):
    cluster = build(tmp_path / "cluster", 2, "a800", tuned=True, faults=["1:busy"])
    assert "in use" in start(cluster, "node001", [{"device": "mlx5_2"}])["busy"]
    assert Host(str(cluster.roots["node001"])).list_dir(jobs.JOBS_FOLDER) == []


def test_a_job_that_arrives_during_the_test_stops_it(pair):
    start(pair, "node002", [{"device": "mlx5_2"}], peer_timeout_s=600)
    plant_tool(pair.roots["node002"], "nvidia-smi", "echo '4121, python'")
    assert "python (pid 4121)" in call(pair, "node002", state="collected", timeout_s=120)["busy"]
    assert not processes_under(pair.roots["node002"])


def test_check_mode_and_bad_options_touch_nothing(pair):
    before = pair.snapshot()
    assert start(pair, "node001", [{"device": "mlx5_2"}], _ansible_check_mode=True)["skipped"]
    assert "rails is empty" in start(pair, "node001", [])["msg"]
    assert "no room" in start(pair, "node001", [{"device": "mlx5_2"}], base_port=65535)["msg"]
    assert "not an IP address" in start(pair, "node001", [{"device": "mlx5_2", "peer": "--help"}])["msg"]
    assert pair.snapshot() == before


def test_roce_reaches_its_rate_with_dma_buf_and_counts_a_flapping_link(tmp_path):
    run = inspected(build(tmp_path / "cluster", 2, "l40s", tuned=True, faults=["2:link_flapping:mlx5_1"]))
    play_rdma(run)
    assert set(benchmark_problems(run)) == {("node002", "port_errors", "fail", "mlx5_1")}


def test_roce_packets_that_are_lost_or_corrupt_show_in_the_adapters_own_counters(tmp_path):
    def spoil(machine):
        machine.hca("mlx5_0").counters.update(packet_seq_err=9000)  # an old total, which is no fault
        machine.hca("mlx5_1").growth["packet_seq_err" if machine.name == "node001" else "rx_icrc_encapsulated"] = 40

    run = inspected(build(tmp_path / "cluster", 2, "l40s", tuned=True, customize=spoil))
    play_rdma(run)
    assert {key: finding.remedy.kind for key, finding in benchmark_problems(run).items()} == {
        ("node001", "port_errors", "warn", "mlx5_1"): "configure",
        ("node002", "port_errors", "warn", "mlx5_1"): "reseat",
    }


def test_a_node_that_cannot_register_gpu_memory_fails_even_with_one_partner(tmp_path):
    run = inspected(build(tmp_path / "cluster", 2, "a800", tuned=True, faults=["2:registration_fails"]))
    for node in run.nodes.values():
        del node.networks.rails[1:]
    play_rdma(run)
    problems = benchmark_problems(run)
    assert {key[::2] for key in problems} == {("node001", "unknown"), ("node002", "fail")}
    assert "GPUDirect" in problems["node002", "rail_bandwidth", "fail", "mlx5_2"].remedy.advice


def test_correctable_ecc_storm_and_rare_wrong_values_show_within_the_node(tmp_path):
    run = inspected(build(tmp_path / "cluster", 2, "a800", tuned=True, faults=["1:ecc_storm:3", "2:rare_wrong_values"]))
    play_within_nodes(run)
    expected = {("node001", "memory_errors", "fail", "GPU3"), ("node002", "wrong_values", "fail", None)}
    assert set(benchmark_problems(run)) == expected
