"""`readiness_expect` as an order writes it. Names and ids are from the README of NVIDIA's open kernel modules."""

from dataclasses import replace

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._base.errors import UserError
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.expectation import judge
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from support.engine import set_options, validate
from support.fleets import facts, finding, fleet, port
from support.runs import problems

# By the driver's name: the PCI id, the memory in MiB, orders that mean it, and orders for another product.
NVIDIA = {
    "NVIDIA H100 80GB HBM3": (
        "2330",
        81559,
        "H100 SXM5|h100-sxm|H100|NVIDIA\u00ae H100 Tensor Core GPU, SXM 5, 80 GB|H100SXM5 80G"
        "|Nvidia HGX H100 8-GPU 640GB|8\u00d7 H100\u2011SXM5\u201180GB 700W|H100 SXM 5 GPU"
        "|Hopper H100 80GB HBM3|英伟达H100 SXM|NVIDIA HGX H100 8-GPU Baseboard|8 NVIDIA H100 SXM5 GPUs|H100*8|H100x8"
        "|H100 8卡|HGX H100 8x80GB|8x H100 SXM5 640GB|H100 SXM5 with NVLink and NVSwitch|H100 SXM5 TDP 700 Watt",
        "H100 PCIe|H100 PCI-E 80GB|H100 NVL|H200|H20|H10|H800 SXM5|GH200|H100 SXM4|H100 SXM5 94GB|H100 640GB|H100 HBM3e"
        "|Huawei H100",
    ),
    "NVIDIA H100 PCIe": ("2331", 81559, "H100 80GB PCIe Gen5 x16|H100 PCI Express", "H100 SXM|HGX H100|H100 HBM3"),
    "NVIDIA H100 NVL": ("2321", 95830, "H100 NVL 94GB|H100 NVL PCIe|H100 PCIe 94 GB", "H100 PCIe|H100 80GB|H100 SXM"),
    "NVIDIA H200": (
        "2335",
        143771,
        "H200 SXM5 141GB HBM3e|HGX H200|HGX H200 1.1TB",
        "H20|H200 NVL|H200 PCIe|H100 SXM5|GH200",
    ),
    "NVIDIA H200 NVL": ("233b", 143771, "H200 PCIe|H200 NVL 141GB", "H200 SXM"),
    "NVIDIA H20": ("2329", 97871, "H20 SXM 96GB", "H200|H20 141GB|H20-3e"),
    "NVIDIA H20-3e": ("232c", 143771, "H20 141GB|H20-3E", "H20 96GB"),
    "NVIDIA A800-SXM4-80GB": ("20f3", 81920, "a800 80gb|A800 SXM|A800 NVLink 80G", "A100 SXM4|A800 40GB|A800 PCIe"),
    "NVIDIA PG509-210": ("20b2", 81920, "A100 SXM4 80GB", "A10|A100 40GB"),
    "NVIDIA B200": ("2901", 183359, "B200 SXM6 180GB|HGX B200 192GB|DGX B200 1,440GB", "GB200|B300"),
    "NVIDIA L40S": ("26b9", 46068, "L40S 48GB GDDR6 ECC PCIe passive", "L40|L4|L40S SXM|L40S 24GB|L40S HBM3"),
    "NVIDIA RTX 6000 Ada Generation": ("26b1", 49140, "RTX 6000 Ada", "Quadro RTX 6000|RTX A6000|RTX PRO 6000"),
    "NVIDIA RTX 4000 SFF Ada Generation": ("27b0", 20475, "RTX 4000 SFF Ada", "RTX 4000 Ada"),
    "NVIDIA A100-SXM4-40GB": ("20b0", 40960, "8x A100 40GB|8x A100 320GB", "8x A100 80GB"),
    "NVIDIA GeForce RTX 4090": ("2684", 24564, "RTX4090 24G|4090", "RTX 4090D|RTX 4090 D|RTX 4090 48GB"),
    "NVIDIA GeForce RTX 4090 D": ("2685", 24564, "RTX 4090D|RTX 4090 D", "RTX 4090"),
}


def status(node, order):
    set_options(node, expect=replace(node.options.expect, accelerator_model=order))
    (found,) = judge(CATALOGUE.checks["node.as_ordered"], node, "accelerator_model")
    return found.status


def require(node, right, wrong):
    expected = dict.fromkeys(right.split("|"), "pass") | dict.fromkeys(wrong.split("|"), "fail")
    assert {order: status(node, order) for order in expected} == expected


def with_gpus(**fields):
    node = facts()
    for gpu in node["gpu"]["devices"]:
        gpu.update(fields)
    return fleet(node).nodes["node1"]


@pytest.mark.parametrize("name", NVIDIA)
def test_an_order_fits_its_own_product_and_no_other(name):
    device_id, memory_mib, right, wrong = NVIDIA[name]

    require(with_gpus(model=name, pci_device_id=device_id, memory_mib=memory_mib), f"{name}|{right}", wrong)


def test_ascend():
    node = fleet(facts("ascend910b")).nodes["node1"]
    require(
        node, "910B3|Ascend 910B|Huawei Ascend910B3 64GB HBM|昇腾910B|910", "910B4|910B2C|910C|910B 32GB|NVIDIA 910B"
    )

    for device in node.facts.pci.devices:
        device.device_id = "d803"
    for npu in node.facts.gpu.devices:
        npu.model = "Ascend910"
    require(node, "Ascend 910C|Atlas A3", "Ascend 910B")


def test_dcu():
    require(fleet(facts("dcu")).nodes["node1"], "K100_AI|Hygon DCU K100-AI 64GB|海光 K100AI", "K100|Z100L|K100 AI 32GB")


@pytest.mark.parametrize("order", ["X900 SXM", "X900 80GB"])
def test_what_the_node_does_not_show_is_no_pass(order):
    assert status(with_gpus(model="NVIDIA X900", pci_device_id="ffff", memory_mib=None), order) == "unknown"


def test_a_word_that_names_no_product_is_named_and_fails_no_node():
    found = finding(
        fleet(facts(), readiness_expect={"accelerator_model": "H100 SXM5 liquid"}), "node1", "node.as_ordered"
    )

    assert (found.status, found.observed.endswith(": liquid")) == ("unknown", True)


def test_the_count_and_the_power_in_an_order_are_checked_too():
    run = fleet(facts(), readiness_expect={"accelerator_model": "4x H100 SXM5 500 W"})

    assert {check for _node, check, _status, _part in problems(run)} == {"gpu.count", "gpu.power_limit"}


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"accelerator_model": "GPU"}, "names no model"),
        ({"accelerator_model": "8x H100", "accelerator_count": 4}, "is 4"),
        *(({"driver_version": text}, "is a range") for text in ("<580", "!=580", ">=535", "535+", "580.x", "570/580")),
    ],
)
def test_an_order_that_cannot_be_held_to_is_refused(expect, message):
    with pytest.raises(UserError, match=message):
        validate({"readiness_expect": expect})


@pytest.mark.parametrize(
    ("version", "result"),
    [("580", "pass"), ("R580", "pass"), ("580.105.8", "pass"), ("580.10", "fail"), ("58", "fail"), ("?", "fail")],
)
def test_a_version_fits_by_its_leading_parts(version, result):
    run = fleet(facts(), readiness_expect={"driver_version": version})

    assert finding(run, "node1", "node.as_ordered").status == result


def with_old_firmware(**variables):
    ordered = {"rail_firmware_version": port(facts(), "mlx5_1")["firmware_version"]}
    return fleet(facts("h100", "old_firmware:mlx5_1"), readiness_expect=ordered, **variables)


def test_the_adapter_that_differs_is_named():
    assert problems(with_old_firmware()) == {("node1", "node.as_ordered", "fail", "mlx5_1")}


@pytest.mark.parametrize(("component", "holds"), [("mlx5_1", True), ("rail_firmware_version", True), ("mlx5_2", False)])
def test_a_waiver_names_the_part_or_the_key(component, holds):
    run = with_old_firmware(readiness_waivers=[{"check": "node.as_ordered", "reason": "later", "component": component}])

    assert run.nodes["node1"].has_failed != holds


def test_the_accelerator_that_differs_or_does_not_say_is_named():
    node = facts()
    gpus = node["gpu"]["devices"]
    ordered = {"accelerator_model": "H100 SXM5", "accelerator_firmware_version": gpus[0]["firmware_version"]}
    gpus[2].update(model="NVIDIA H800", pci_device_id="2324")
    gpus[3].update(firmware_version="96.00.01")
    gpus[4].update(firmware_version=None)

    found = {it[2:] for it in problems(fleet(node, readiness_expect=ordered)) if it[1] == "node.as_ordered"}

    assert found == {("fail", "GPU2"), ("fail", "GPU3"), ("unknown", "GPU4")}
