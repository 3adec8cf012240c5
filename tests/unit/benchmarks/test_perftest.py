import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers.perftest import parse
from support.corpus import CORPUS, captures, needs_corpus

TABLE = """\
 Dual-port       : OFF\t\tDevice         : mlx5_9
 #bytes     #iterations    BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]
 1048576    1000             0.00               1000.00\t\t   0.010000
"""
RULE = "-" * 40


def lab(name):
    """Both streams of a run on Soft-RoCE."""
    paths = [CORPUS / "lab" / f"ib_write_bw_{name}{suffix}" for suffix in (".txt", ".stderr.txt")]
    return parse("\n".join(path.read_text() for path in paths if path.exists()))


@pytest.mark.parametrize(("path", "expect"), captures("host", "perftest/write-bw"))
def test_published_captures(path, expect):
    output = parse(path.read_text())
    assert len(output.rows) == expect["rows"]
    assert bool(output.errors) == expect["failed"]
    assert (output.device, output.link_type) == (expect.get("device"), expect.get("link_type"))
    assert output.mtu_bytes == expect.get("mtu", output.mtu_bytes)
    if output.rows:
        assert output.rows[-1].bytes == expect["last_bytes"]
        assert max(row.average_gbits_s for row in output.rows) == pytest.approx(expect["best_average_gbps"], abs=0.01)
    else:
        assert output.errors[0] == expect["error"]


@needs_corpus
@pytest.mark.parametrize("side", ["client", "server"])
@pytest.mark.parametrize(("name", "size", "average"), [("ok", 65536, 0.019832), ("duration", 4096, 0.015185)])
def test_whole_runs_on_soft_roce(name, side, size, average):
    output = lab(f"{name}_{side}")
    assert output.complete
    assert [(row.bytes, row.average_gbits_s) for row in output.rows] == [(size, average)]
    assert (output.rows[0].peak_gbits_s is None) == (name == "duration")


@needs_corpus
@pytest.mark.parametrize(
    ("name", "rows", "error"),
    [
        ("client_only_a_client", 16, "Completion with error at client"),
        ("client_only_a_server", 0, "ethernet_read_keys: Couldn't read remote address"),
        ("no_device", 0, "IB device mlx5_10 not found"),
        ("no_server", 0, "Couldn't connect to 192.0.2.1:18515"),
        ("port_down", 0, "Port number 1 state is Down"),
        ("infinite_piped_client", 1, None),
        ("sop_a_infinite_client", 2, None),
    ],
)
def test_broken_runs_on_soft_roce(name, rows, error):
    output = lab(name)
    assert (len(output.rows), next(iter(output.errors), None), output.complete) == (rows, error, False)
    assert output.found_no_server == (name == "no_server")


@needs_corpus
@pytest.mark.parametrize(
    "name",
    [
        "host/perftest/out-json-before-24.01-not-json.txt",
        "lab/ib_write_bw_ok_client.json",
        "lab/ib_write_bw_infinite_piped_server.txt",
        "lab/ib_write_bw_sop_a_infinite_server.txt",
    ],
)
def test_json_files_and_empty_output_are_refused(name):
    with pytest.raises(ParseError):
        parse((CORPUS / name).read_text())


@pytest.mark.parametrize(("unit", "gbits_s"), [("Gb/sec", 1000), ("MB/sec", 8.388608), ("MiB/sec", 8.388608)])
def test_a_megabyte_is_binary_under_either_label(unit, gbits_s):
    assert parse(TABLE.format(unit=unit) + RULE).rows[0].average_gbits_s == pytest.approx(gbits_s)


def test_a_table_counts_only_once_it_is_closed():
    table = TABLE.format(unit="Gb/sec")
    assert parse(table + RULE).complete
    assert not parse(table).complete
    assert not parse(f"{table}{RULE}\n Failed to exchange data").complete


@pytest.mark.parametrize("text", ["", "{{ 1 + 1 }}", "1 2 3.0 4.0 5.0", TABLE.format(unit="Tb/sec")])
def test_other_text_is_refused(text):
    with pytest.raises(ParseError):
        parse(text)


@pytest.mark.parametrize(
    "notice",
    [
        " OOO_RECV_WRS mismatch, disabling enhanced reorder",
        "Warning: Failed to migrate memory to node 1",
        "Failed to query device capabilities, ret=95",
    ],
)
def test_a_notice_after_which_the_tool_goes_on_voids_no_result(notice):
    output = parse(f"{notice}\n{TABLE.format(unit='Gb/sec')}{RULE}")
    assert (output.complete, output.errors) == (True, [])


@pytest.mark.parametrize("error", [" num_of_qps mismatch: local=4, remote=16", " Unable to validata PKey Index"])
def test_a_run_with_other_parameters_than_were_asked_is_void(error):
    assert not parse(f"{error}\n{TABLE.format(unit='Gb/sec')}{RULE}").complete
