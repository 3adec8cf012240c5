"""The torch launcher on simulated accelerators, beside nccl-tests on the same ones."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.launch.requests import LaunchRequest
from support.engine import set_options
from support.launch import only_run, run_round

A, B = "node001", "node002"


def with_both(run, request):
    run.forks, results = 1, []  # The calls are made one after another here, so none may wait for the others.
    for launcher in ("mpirun", "torch"):
        for node in run.nodes.values():
            set_options(node, launcher=launcher)
        results += run_round(run, request)
    assert "all_reduce_perf" not in results[1].command
    return results


def test_two_nodes_give_the_table_and_the_log_of_nccl_tests(site):
    _, run = site(2, "h100")
    theirs, ours = with_both(run, LaunchRequest([A, B], min_bytes=1 << 28, max_bytes=1 << 30, algorithm="Ring"))
    rows = [[(row.bytes, row.busbw_gbytes_s, row.wrong) for row in only_run(it).rows] for it in (theirs, ours)]
    assert rows[1] == [(size, pytest.approx(speed, abs=0.01), 0) for size, speed, _wrong in rows[0]]
    assert (ours.log.nics, ours.log.networks, ours.log.hosts[B].nvls) == (theirs.log.nics, ["IB"], "on")
    assert [len(watch.samples) for watch in ours.watch.values()] == [8, 8]


@pytest.mark.parametrize("collective", ["all_gather", "reduce_scatter", "all_to_all"])
def test_the_other_collectives_have_the_sizes_and_bus_factors_of_nccl_tests(site, collective):
    _, run = site(1, "h100")
    theirs, ours = map(only_run, with_both(run, LaunchRequest([A], collective, 1 << 29, 1 << 30)))
    assert [(row.bytes, row.busbw_gbytes_s) for row in ours.rows] == [
        (row.bytes, pytest.approx(row.busbw_gbytes_s, abs=0.01)) for row in theirs.rows
    ]
