"""Every node of a collective is watched, and a load without a sample is never a pass."""

import subprocess

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base import jobs
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._benchmarks.collective import rank
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._guard.load_watch import Watch
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.base import DeviceSample
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks import under_load
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch import rounds
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from support.launch import call_module, only_run, plant_tool, run_round

A, B, C = "node001", "node002", "node003"
BINARY = "opt/nccl_tests/build/all_reduce_perf"


def judged(run, watches):
    """Each node's findings under load, as `check status component`."""
    for name, watch in watches.items():
        under_load.note(run.nodes[name], watch)
    under_load.judge(list(run.nodes.values()))
    return {
        node.name: {f"{one.check[10:]} {one.status} {one.component or ''}".strip(): one for one in node.stage_findings}
        for node in run.nodes.values()
    }


def too_short(machine):
    machine.quirks["benchmark_s"] = 0


@pytest.mark.parametrize("variables", [{}, {"readiness_container_image": "registry.example/nccl-tests:2.17"}])
def test_faults_under_load_are_found_on_every_node_of_a_group_with_no_further_call(site, variables):
    _, run = site(3, faults=["2:overheats:5", "3:ecc_storm:1", "3:link_flapping:mlx5_3"], **variables)
    steps = []

    def call(node, step, arguments):
        steps.extend([step] if node.name == B and step != rounds.IMAGE.key() else [])
        return call_module(node, step, arguments)

    (result,) = run_round(run, LaunchRequest([A, B, C]), call=call)
    only_run(result)
    assert {name: set(found) for name, found in judged(run, result.watch).items()} == {
        A: {"port_errors pass", "memory_errors pass", "slowdown pass"},
        B: {"port_errors pass", "memory_errors pass", "slowdown fail GPU5"},
        C: {"port_errors fail mlx5_3", "memory_errors fail GPU1", "slowdown pass"},
    }
    assert steps == [rounds.MEMBERS.key(), rounds.RELEASE.key()]


def test_a_run_that_is_too_short_to_sample_is_followed_by_a_longer_one_that_gives_no_figure(site):
    cluster, run = site(1)
    root = cluster.roots[A]
    # Without the session's mark, the stand-in does not wait to be read.
    short = '[ "${10}" = 20 ] && unset GPU_CLUSTER_READINESS_SESSION'
    plant_tool(root, "all_reduce_perf", f'echo "$*" >>"{root}/tmp/runs"; {short}; exec "{root / BINARY}" "$@"')
    (result,) = run_round(run, LaunchRequest([A]))
    measured = only_run(result)
    assert len(measured.rows) == 4 and "slowdown pass" in judged(run, result.watch)[A]
    _first, longer = (line.split() for line in (root / "tmp/runs").read_text().splitlines())
    iteration_s = 2 * (8 << 30) * 2 * 7 / 8 / (measured.rows[-1].busbw_gbytes_s * 1e9)
    assert longer[1] == longer[3] == str(8 << 30) and 10 <= int(longer[9]) * iteration_s < 11


def test_wrong_values_in_the_longer_run_count(site):
    cluster, run = site(1, customize=too_short)
    root = cluster.roots[A]
    spoil = "/bin/sed 's/values : 0 OK/values : 1 FAILED/'; exit 7"
    plant_tool(
        root, "all_reduce_perf", f'[ "${{10}}" = 20 ] && exec "{root / BINARY}" "$@"; "{root / BINARY}" "$@" | {spoil}'
    )
    (result,) = run_round(run, LaunchRequest([A]))
    assert result.reason == "the run gave wrong values"


def test_a_member_without_a_sample_tells_the_head(site):
    cluster, run = site(customize=too_short)
    said = []

    def call(node, step, arguments):
        if step == rounds.START.key():
            (script,) = cluster.roots[B].glob(f"run/gpu_cluster_readiness/launch/*/{rank.SCRIPT}")
            said.append(subprocess.run(["/bin/sh", script], capture_output=True, text=True, check=True).stderr)
        return call_module(node, step, arguments)

    (result,) = run_round(run, LaunchRequest([A, B]), call=call)
    assert said == [f"{rank.UNSAMPLED}\n"]
    seen = [found["slowdown unknown"].observed for found in judged(run, result.watch).values()]
    assert seen == ["the accelerator tool showed 0 of 8 devices under load"] * 2


def test_a_member_whose_watch_was_lost_is_unknown(site):
    cluster, run = site()

    def call(node, step, arguments):
        if step == rounds.RELEASE.key():
            jobs.stop(Host(str(cluster.roots[B])), f"collective-watch-{arguments['session']}")
        return call_module(node, step, arguments)

    (result,) = run_round(run, LaunchRequest([A, B]), call=call)
    found = judged(run, result.watch)[B]
    assert "the watch was lost" in found["slowdown unknown"].observed and "memory_errors unknown" in found


@pytest.mark.parametrize("profile", ["ascend910b", "dcu"])
def test_slowdown_does_not_apply_without_clocks_but_every_nodes_memory_is_watched(site, profile):
    _, run = site(2, profile)
    (result,) = run_round(run, LaunchRequest([A, B]))
    for found in judged(run, result.watch).values():
        assert {"slowdown not_applicable", "memory_errors pass"} <= set(found)


@pytest.mark.parametrize(
    ("watch", "finding"),
    [
        (Watch(), "slowdown not_applicable"),
        (Watch(samples=[DeviceSample("GPU0", True)], device_count=1), "slowdown not_applicable"),
        (Watch(samples=[DeviceSample("GPU0", True, 1410)], device_count=8), "slowdown unknown"),
        (
            Watch(samples=[DeviceSample("GPU0", True, 1410)], device_count=1, sampling_problem="hung"),
            "slowdown unknown",
        ),
    ],
)
def test_only_a_sample_of_every_loaded_device_passes(site, watch, finding):
    _, run = site(1)
    assert [key for key in judged(run, {A: watch})[A] if key.startswith("slowdown")] == [finding]


@pytest.mark.parametrize(("fault", "line"), [("xid_under_load:3", "): 119, "), ("sxid_under_load", "20034, Fatal")])
def test_the_simulator_logs_some_errors_only_under_load(site, fault, line):
    cluster, run = site(faults=[f"2:{fault}"])

    def logged():
        return [line in subprocess.check_output(root / "usr/bin/dmesg", text=True) for root in cluster.roots.values()]

    assert logged() == [False, False]
    only_run(run_round(run, LaunchRequest([A, B]))[0])
    assert logged() == [False, True]
