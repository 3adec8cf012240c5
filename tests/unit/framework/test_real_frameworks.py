"""The probe with real CPU builds: this environment's PyTorch, or what `make test-paddle` and the like name."""

import importlib.util
import os
import sys

import pytest

FRAMEWORK = os.environ.get("PROBED_FRAMEWORK", "pytorch")
PYTHON = os.environ.get("PROBED_PYTHON", sys.executable)
ON_CPU = {"python": PYTHON, "device_type": "cpu", "duration_s": 0.1, "matrix_size": 192, "linear_algebra_size": 96}
# Run at start-up by the probed Python. It spoils one element of a result, away from those that are sampled.
SPOILER = """
import torch

def spoiled(real, is_target):
    def call(*arguments):
        result = real(*arguments)
        calls.append(None)
        if is_target(arguments[0]) and len(calls) > 4:
            (result[1] if isinstance(result, tuple) else result)[5, 7] += 0.1
        return result
    return call

calls = []
torch.Tensor.__matmul__ = spoiled(torch.Tensor.__matmul__, lambda left: left.dtype == torch.float32)
torch.linalg.eigh = spoiled(torch.linalg.eigh, lambda matrix: True)
"""

pytestmark = pytest.mark.skipif(
    sys.executable == PYTHON and not importlib.util.find_spec("torch"), reason="PyTorch is not installed"
)


def test_every_operation_is_verified_and_timed(probe):
    result = probe("/", frameworks=[FRAMEWORK], **ON_CPU)
    (framework,) = result["frameworks"]
    assert (framework["status"], framework["device_count"]) == ("ok", 1), framework
    (device,) = framework["devices"]
    assert device["status"] == "ok", device
    for name, dtype in (("matmul", "float32"), ("matmul_float64", "float64"), ("eigh_float64", "float64")):
        operation = device[name]
        assert (operation["status"], operation["dtype"]) == ("ok", dtype)
        assert operation["error"] < operation["tolerance"] / 10
        assert operation["first_call_s"] > 0
    assert device["matmul"]["tflops"] == pytest.approx(2 * 192**3 / device["matmul"]["later_call_s"] / 1e12)


@pytest.mark.skipif(FRAMEWORK != "pytorch", reason="the spoiler is written for PyTorch")
def test_one_wrong_element_in_a_later_call_is_found(probe, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SPOILER)
    result = probe("/", frameworks=[FRAMEWORK], env={"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": 1}, **ON_CPU)
    (device,) = result["frameworks"][0]["devices"]
    statuses = [device[name]["status"] for name in ("matmul", "matmul_float64", "eigh_float64")]
    assert statuses == ["wrong", "ok", "wrong"]
