"""The torch launcher inside one node, with real PyTorch on the CPU."""

import importlib.util
import socket
import sys

import pytest
from support.launch import plant_real_tools, plant_tool
from support.modules import run_module

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")

# Runs the program on standard input with an all-gather that spoils one value on rank 1.
FAULTY = """
import sys, torch.distributed as dist
real = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
def spoil(received, sent):
    real(received, sent)
    received[-1] += dist.get_rank() == 1
dist.all_gather_single = spoil
sys.argv = sys.argv[1:]
exec(sys.stdin.read())
"""


@pytest.fixture
def measure(tmp_path):
    plant_real_tools(tmp_path, "sh", "sleep", "rm")
    plant_tool(tmp_path, "python3", f'exec "{sys.executable}" "$@"')
    plant_tool(tmp_path, "faulty", f"exec '{sys.executable}' -c '{FAULTY}' \"$@\"")
    plant_tool(tmp_path, "bare", f'exec "{sys.executable}" -S "$@"')
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def call(python="python3", **more):
        sizes = {"min_bytes": 3072, "max_bytes": 6144, "iterations": 1, "warmup_iterations": 0, "device_count": 3}
        where = {"root": str(tmp_path), "port": port, "env": {"GLOO_SOCKET_IFNAME": "lo"}}
        torch = {"device_type": "cpu", "python": python}
        return run_module("collective_benchmark", launcher="torch", torch=torch, **sizes, **where, **more)

    return call


@pytest.mark.parametrize("collective", ["all_reduce", "reduce_scatter", "all_to_all"])
def test_each_collective_is_verified_in_every_cycle_of_a_soak(measure, collective):
    result = measure(collective=collective, duration_s=1)
    assert result["problem"] is None, result["output"]
    for attempt in result["attempts"]:
        (run,) = attempt["runs"]
        assert (run["ranks"], run["complete"], run["wrong_values"]) == (3, True, 0)
        assert [row["bytes"] for row in run["rows"]] == [3072, 6144]


def test_one_wrong_value_on_one_rank_is_counted(measure):
    result = measure("faulty", collective="all_gather")
    assert result["reason"] == "the run gave wrong values"
    assert [row["wrong"] for row in result["attempts"][0]["runs"][0]["rows"]] == [1, 1]


def test_a_python_without_torch_says_so(measure):
    assert "No module named 'torch'" in measure("bare")["reason"]
