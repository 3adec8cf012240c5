import random

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers import nccl_log, nccl_tests
from support.corpus import captures

HEAD = """\
# nThread 1 nGpus 1 minBytes 1024 maxBytes 2048 step: 2(factor) warmup iters: 1 iters: 2 validation: 1 graph: 0
#  Rank  0 Group  0 Pid     11 on     left-1 device  0 [0x07] Card
#  Rank  1 Group  0 Pid     12 on    right-1 device  0 [0x07] Card
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
"""
ROW = "        1024      256   float   sum    -1    10.00    1.00    2.00      0    10.00    1.00    3.00      0\n"
FOOT = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 2.5 \n"


def said(host, gpu, message):
    return f"{host}:11:12 [{gpu}] NCCL INFO {message}\n"


def assert_log(log, expect):
    assert log.version == expect["nccl_version"]
    assert log.networks == expect["using_network"]
    assert (log.net_channels, log.gdrdma_channels) == (expect["via_net_lines"], expect["via_net_lines_with_gdrdma"])


@pytest.mark.parametrize(("path", "expect"), captures("nvidia", "nccl-tests/"))
def test_nccl_tests_captures(path, expect):
    output = nccl_tests.parse(path.read_text())
    assert len(output.runs) == len(expect["runs"])
    for run, wanted in zip(output.runs, expect["runs"], strict=True):
        seen = {
            **{name: getattr(run, name) for name in ("collective", "ranks", "hosts", "model", "complete")},
            "rows": len(run.rows),
            "validation": run.check_iterations,
            "avg_busbw": run.average_busbw_gbytes_s,
            "out_of_bounds": run.out_of_bounds,
        }
        if run.failure:
            seen["failure"] = run.failure
        for row in run.rows[-1:]:
            speeds = {"out_of_place_busbw": row.busbw_gbytes_s, "in_place_busbw": row.in_place_busbw_gbytes_s}
            seen["last_row"] = {"size": row.bytes, **speeds}
        assert seen == wanted
        assert run.wrong_values == (0 if run.check_iterations and run.complete else None)
    assert output.version == expect.get("nccl_tests_version")
    if "nccl_version" in expect:
        assert_log(output.log, expect)


@pytest.mark.parametrize(("path", "expect"), captures("nvidia", "nccl-debug/"))
def test_nccl_log_captures(path, expect):
    assert_log(nccl_tests.parse(path.read_text()).log, expect)


@pytest.mark.parametrize(("path", "expect"), captures("other", "rccl-tests/"))
def test_rccl_tests_captures(path, expect):
    (run,) = nccl_tests.parse(path.read_text()).runs
    seen = (run.ranks, len(run.rows), run.average_busbw_gbytes_s, run.out_of_bounds)
    assert seen == (expect["ranks"], expect["rows"], expect["avg_busbw"], expect["out_of_bounds"])
    assert run.complete and run.rows[0].in_place_busbw_gbytes_s is None


@pytest.mark.parametrize(("path", "expect"), captures("nvidia", "nccl-tests/"))
def test_cut_or_corrupt_captures_raise_nothing_but_parse_errors(path, expect):
    text, chance = path.read_text(), random.Random(1)
    for _ in range(10):
        at = chance.randrange(len(text))
        noise = "".join(chance.choices("0123456789 \n#:[]e+-\x00é", k=30))
        for damaged in (text[:at], text[at:], text[:at] + noise + text[at + 30 :]):
            try:
                assert len(nccl_tests.parse(damaged).runs) <= len(expect["runs"])
            except ParseError as error:
                assert "nccl-tests" in str(error)


def test_no_prefix_of_a_run_is_complete_or_has_an_invented_row():
    text = HEAD + ROW + FOOT
    for cut in range(20, text.index(": 2.5") + 2):
        (run,) = nccl_tests.parse(text[:cut]).runs
        assert not run.complete
        assert [row.busbw_gbytes_s for row in run.rows] in ([], [2.0])


@pytest.mark.parametrize("text", ["", "USAGE: all_reduce_perf\n\t[-t,--nthreads <num threads>]\n", "\x00" * 100])
def test_other_text_is_refused(text):
    with pytest.raises(ParseError):
        nccl_tests.parse(text)


def test_a_log_line_inside_a_row_is_taken_out():
    at = ROW.index("-1") + 2
    output = nccl_tests.parse(HEAD + ROW[:at] + said("left-1", 0, "Using network Socket") + ROW[at:] + FOOT)
    assert output.runs[0].rows == [nccl_tests.CollectiveRow(1024, 2.0, 3.0, 0)]
    assert output.log.socket_hosts == ["left-1"]


def test_wrong_values_count_even_without_the_closing_lines():
    (run,) = nccl_tests.parse(HEAD + ROW.replace("3.00      0", "3.00  1e+06")).runs
    assert (run.wrong_values, run.complete) == (1_000_000, False)


def test_a_split_mask_shows_as_groups():
    assert nccl_tests.parse(HEAD + ROW + FOOT).runs[0].groups == 1
    assert nccl_tests.parse(HEAD.replace("1 Group  0", "1 Group  1") + ROW + FOOT).runs[0].groups == 2


def test_interleaved_copies_of_a_build_without_mpi_never_look_like_one_run():
    header, rank, _other, columns = HEAD.splitlines(keepends=True)
    text = header * 2 + rank + rank.replace("left", "right") + columns * 2 + ROW * 2
    runs = nccl_tests.parse(text + FOOT.replace("0 OK", "3 FAILED") + FOOT).runs
    assert [run.ranks for run in runs] == [0, 1]
    assert runs[1].wrong_values == 3


def test_the_log_names_each_gpus_nic_and_the_hosts_without_gdrdma():
    devices = "NET/IB : Using [0]mlx5_2:1/IB [1]mlx5_10:1/IB [RO]; OOB bond0:192.0.2.1<0>"
    log = nccl_log.parse(
        said("a", 0, devices)
        + said("a", 0, "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/1/GDRDMA")
        + said("a", 1, "Channel 01/0 : 1[1] -> 8[0] [send] via NET/IB/1(0)/GDRDMA")
        + said("b", 0, devices)
        + said("b", 0, "Channel 00/0 : 0[0] -> 8[0] [receive] via NET/IB/0")
        + "b:1:1 [0] misc/ibvwrap.cc:1 NCCL WARN Call to ibv_reg_mr failed\n" * 2
    )
    assert log.nics == {"a": {"0": ["mlx5_10"]}, "b": {"0": ["mlx5_2"]}}
    assert (log.hosts_without_gdrdma, log.socket_hosts) == (["b"], [])
    assert log.warnings == ["b: Call to ibv_reg_mr failed"]


def test_columns_that_a_release_adds_between_the_placements_are_skipped():
    placement = "time algbw busbw #wrong i_min i_max i_p99 i_cv%"
    text = (
        f"# nThread 1 nGpus 1 validation: 1\n# size count type redop root {placement} {placement}\n"
        "  1024 256 float sum -1 9.1 0.11 0.20 0 8.0 9.9 9.8 3.0 9.2 0.12 0.21 5 8.1 9.7 9.6 2.0\n"
    )
    assert nccl_tests.parse(text).runs[0].rows == [nccl_tests.CollectiveRow(1024, 0.2, 0.21, 5)]


# The lines below follow the format strings in NCCL's src/transport/nvls.cc, net_ib.cc, src/init.cc and src/debug.cc.
OFFERED = "NVLS multicast support is available on dev 0"
CHANNELS = "24 coll channels, 24 collnet channels, {} nvls channels, 32 p2p channels, 32 p2p channels per peer"
UNBOUND = "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 'invalid argument'."


@pytest.mark.parametrize(
    ("messages", "state"),
    [
        ([OFFERED, CHANNELS.format(16)], "on"),
        ([f"{OFFERED} (NVLS_NCHANNELS 20)", CHANNELS.format(20)], "on"),
        ([OFFERED, "NVLS multicast support is not available on dev 1", CHANNELS.format(0)], "unavailable"),
        ([OFFERED, CHANNELS.format(0)], "unused"),
        ([OFFERED, f"{UNBOUND} Proceeding without NVLS support.", CHANNELS.format(0)], "failed"),
        ([CHANNELS.format(0)], None),
    ],
)
def test_the_state_of_nvlink_sharp_is_the_worst_of_a_hosts_gpus(messages, state):
    log = nccl_log.parse("".join(said("a", gpu, text) for gpu, text in enumerate(messages)) + said("b", 0, OFFERED))
    assert (log.hosts["a"].nvls, log.hosts["b"].nvls) == (state, "on")


def test_a_call_trace_through_nvls_is_no_failure_of_it_but_a_warning_is():
    assert nccl_log.parse(said("a", 0, "transport/nvls.cc:410 -> 2")).hosts["a"].nvls is None
    log = nccl_log.parse("[2026-01-05 10:00:00] a:1:1 [0] transport/nvls.cc:9 (bind) NCCL WARN Cuda failure 1\n")
    assert (log.hosts["a"].nvls, log.warnings) == ("failed", ["a: NVLink SHARP: Cuda failure 1"])


def test_each_host_has_its_own_version_and_plugin():
    log = nccl_log.parse(
        "a:1:1 [0] init.cc:1 NCCL WARN This application was compiled with NCCL version 2.30.4, but is running\n"
        + said("a", 0, "NCCL version 2.28.7+cuda13.0")
        + said("a", 0, "NET/Plugin: Loaded net plugin NCCL RDMA Plugin v10 (v10)")
        + said("b", 0, "NCCL version 2.27.3+cuda12.9")
    )
    assert log.version == "2.28.7+cuda13.0"
    assert log.hosts == {
        "a": nccl_log.HostLog("2.28.7+cuda13.0", plugin="NCCL RDMA Plugin v10 (v10)"),
        "b": nccl_log.HostLog("2.27.3+cuda12.9"),
    }


@pytest.mark.parametrize(
    ("messages", "index"),
    [
        (["NET/IB : Using [0]={[0] mlx5_0:1/RoCE, [1] mlx5_1:1/RoCE} [1]mlx5_2:1/RoCE [RO]; OOB e0:192.0.2.1<0>"], 0),
        (
            [
                "NET/IB : Using [0]mlx5_0:1:0:1/RoCE [1]mlx5_1:1::2/RoCE [RO]; OOB e0:192.0.2.1<0>",
                "NET/IB : Made virtual device [2] name=mlx5_0+mlx5_1 speed=400000 ndevs=2",
                "NET/IB : Using [0]mlx5_0:1:0:1/RoCE [1]mlx5_1:1::2/RoCE [RO]; OOB e0:192.0.2.1<0>",
            ],
            2,
        ),
    ],
)
def test_a_fused_device_stands_for_its_adapters(messages, index):
    channel = f"Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/{index}/GDRDMA(PCI)"
    log = nccl_log.parse("".join(said("a", 0, text) for text in (*messages, channel)))
    assert log.nics == {"a": {"0": ["mlx5_0", "mlx5_1"]}}


def test_a_failure_in_mid_row_and_of_several_lines_keeps_its_host_and_reason():
    failure = "left-1: Test NCCL failure common.cu:401 'unhandled cuda error / Failed to bind.\nThis is usually'\n"
    (run,) = nccl_tests.parse(HEAD + ROW[: ROW.index("-1") + 2] + failure).runs
    assert (run.failed_hosts, run.failure) == (["left-1"], "unhandled cuda error / Failed to bind.")


def test_a_warning_from_before_a_device_is_chosen_is_kept():
    log = nccl_log.parse("left-1:11:11 [1835627630] misc/cudawrap.cc:188 NCCL WARN Failed to find CUDA library")
    assert log.warnings == ["left-1: Failed to find CUDA library"]
