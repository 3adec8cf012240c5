"""A pool that is slow all alike has no peer to show it, so the maker's peak must."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.framework import speed
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.framework.result import (
    Device,
    Framework,
    Operation,
)
from support.fleets import facts, fleet

A100, A800, A100_PCIE, H100, H200, H800 = "20b2", "20f3", "20b5", "2330", "2335", "2324"
H100_PCIE, H20, L40S, B200, GB200, V100S = "2331", "2329", "26b9", "2901", "2941", "1df6"


def gpus(device_id, **changes):
    node = facts()
    for device in node["gpu"]["devices"]:
        device.update(pci_device_id=device_id, **changes)
    return node


def speed_findings(node_facts, speeds, dtype="bfloat16", **variables):
    run = fleet(node_facts, **variables)
    node = run.nodes["node1"]
    products = [Operation("ok", dtype, 8192, tflops=tflops) for tflops in speeds]
    devices = [Device("ok", index=index, matmul=product) for index, product in enumerate(products)]
    speed.judge_pool(run, node.pool, {node: [Framework("ok", name="pytorch", devices=devices)]})
    return node.stage_findings


def status_at(tflops, node_facts, **options):
    (status,) = {found.status for found in speed_findings(node_facts, [tflops] * 8, **options)}
    return status


# Measured on healthy parts: the H200 with our probe, the others as published.
@pytest.mark.parametrize(
    ("device_id", "tflops"),
    [(H200, 669), (H100, 730), (A100, 246), (A800, 266), (A100_PCIE, 253), (H20, 142), (GB200, 1550), (V100S, 89)],
)
def test_a_healthy_part_passes_and_never_at_half_its_speed(device_id, tflops):
    assert status_at(tflops, gpus(device_id)) == "pass"
    assert status_at(tflops / 2, gpus(device_id)) in ("unknown", "fail")


@pytest.mark.parametrize(
    ("device_id", "tflops", "status"),
    [
        (H100, 520, "warn"),
        (H100, 450, "unknown"),
        (H100, 360, "fail"),
        (A800, 130, "fail"),
        (H20, 70, "fail"),
        (B200, 800, "fail"),
        (H800, 360, "unknown"),
        (H100_PCIE, 220, "unknown"),
        (L40S, 115, "unknown"),
        ("ffff", 1, "pass"),
    ],
)
def test_only_a_figure_that_measurements_bear_out_can_fail_a_pool(device_id, tflops, status):
    assert status_at(tflops, gpus(device_id)) == status


def test_a_framework_that_multiplies_in_fp16_is_held_to_the_peak_but_not_failed_by_it():
    assert status_at(200, gpus(H100), dtype="float16") == "unknown"


def test_the_remedy_of_a_doubt_settles_it_either_way():
    assert "readiness_matmul_tflops" in speed_findings(gpus(L40S), [115] * 8)[0].remedy.advice
    assert status_at(115, gpus(L40S), readiness_matmul_tflops=110) == "pass"
    assert status_at(115, gpus(L40S), readiness_matmul_tflops=180) == "fail"


def test_peers_still_fail_a_device_whose_figure_is_in_doubt():
    slow, rest = speed_findings(gpus(L40S), [115] + [230] * 7)

    assert (slow.status, slow.component, rest.status) == ("fail", "GPU0", "pass")


def test_a_power_cap_lowers_the_figure_only_once_it_is_declared():
    capped, declared = gpus(H100, power_limit_w=350), {"power_limit_w": 350}

    assert status_at(380, capped) == "unknown"
    assert status_at(380, capped, readiness_expect=declared) == "pass"
    assert status_at(190, capped, readiness_expect=declared) == "unknown"


@pytest.mark.parametrize(
    ("model", "tflops", "status"),
    [("910B3", 290, "pass"), ("910B3", 145, "unknown"), ("910B2C", 200, "unknown"), ("910B4", 200, "pass")],
)
def test_an_npu_is_held_to_the_peak_of_its_variant(model, tflops, status):
    node = facts("ascend910b")
    for chip in node["gpu"]["devices"]:
        chip["model"] = model

    assert status_at(tflops, node, dtype="float16") == status
