"""Faults and oddities that the simulated cluster has no name for, made by editing a node's facts."""

import time

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.nvidia import smi_xml
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._inspect.inspection import judge_facts
from lab.simulator import build
from support.fleets import among_healthy, facts, finding, fleet, interface, pci_device, port
from support.runs import facts_of, problems


def verdict(run, check, node="node2"):
    found = finding(run, node, check)
    return found.status, found.component


def test_gpu_on_the_bus_that_the_driver_does_not_list():
    odd = facts()
    lost = odd["gpu"]["devices"].pop()

    assert verdict(among_healthy(odd), "gpu.count") == ("fail", lost["pci_address"])


@pytest.mark.parametrize(
    ("memory", "check", "status"),
    [
        ({"retired_pages": 3, "retirement_pending": False}, "gpu.retired_pages", "pass"),
        ({"retired_pages": 3, "retirement_pending": True}, "gpu.retired_pages", "fail"),
        ({"retired_pages": 60}, "gpu.retired_pages", "fail"),
        ({"lifetime_uncorrected": 4}, "gpu.memory_errors", "pass"),
        ({"volatile_corrected": 20_000}, "gpu.memory_errors", "warn"),
        ({"lifetime_corrected": 55_000_000_000}, "gpu.memory_errors", "warn"),
        ({"repair_pending": True}, "gpu.row_remap", "fail"),
    ],
)
def test_gpu_memory(memory, check, status):
    odd = facts()
    odd["gpu"]["devices"][3]["memory_health"].update(memory)

    found = [it for it in among_healthy(odd).nodes["node2"].findings if it.check == check]
    assert found[0].status == status
    assert status == "pass" or found[0].component == "GPU3"


def test_links_that_are_inactive_on_every_gpu_are_by_design_until_declared():
    pcie_cards = facts("l40s")
    pcie_cards["gpu"]["nvlinks"] = [
        {"name": f"GPU{index}", "model": "", "rates_gbytes_s": [26.562] * 12, "inactive": [4, 5, 10, 11, 16, 17]}
        for index in range(8)
    ]

    assert problems(fleet(pcie_cards, pcie_cards)) == set()
    assert len(problems(fleet(pcie_cards, readiness_expect={"nvlink_count": 18}))) == 8


def test_a_dead_nvswitch_fails_although_all_gpus_lose_links_alike():
    node = facts()
    for links in node["gpu"]["nvlinks"]:
        links.update(rates_gbytes_s=links["rates_gbytes_s"][:14], inactive=[14, 15, 16, 17])

    assert problems(fleet(node)) == {("node1", "gpu.nvlink_count", "fail", f"GPU{index}") for index in range(8)}


def test_nvlink_output_cut_between_lines_is_unknown():
    odd = facts()
    odd["gpu"]["nvlinks"].pop()
    del odd["gpu"]["nvlinks"][-1]["rates_gbytes_s"][5:]

    assert problems(among_healthy(odd)) == {("node2", "gpu.nvlink_count", "unknown", gpu) for gpu in ("GPU6", "GPU7")}


def test_fabric_manager_goes_by_the_switches_not_by_the_name():
    node = facts("l40s")
    for device in node["gpu"]["devices"]:
        device["model"] = "NVIDIA GH200 480GB"

    assert verdict(fleet(node), "gpu.fabric_manager", "node1") == ("not_applicable", None)


def test_hung_nvidia_smi_fails_the_node_and_is_called_once(tmp_path):
    cluster = build(tmp_path / "cluster", 1, "h100", True, ["1:xid"])
    calls = tmp_path / "calls"
    tool = cluster.roots["node001"] / "usr/bin/nvidia-smi"
    tool.write_text(f"#!/bin/sh\necho called >> {calls}\ntrap '' TERM\nexec /bin/sleep 600\n")

    run = fleet(facts_of(cluster.roots["node001"], timeout_s=8))

    assert verdict(run, "gpu.driver", "node1") == ("fail", None)
    assert finding(run, "node1", "gpu.xid").status == "fail"
    assert calls.read_text() == "called\n"
    assert not run.nodes["node1"].is_usable


@pytest.mark.parametrize(
    ("code", "status"), [(46, "fail"), (156, "fail"), (172, "fail"), (39, "warn"), (999, "warn"), (25, "pass")]
)
def test_xids_by_the_first_action_in_the_catalogue(code, status):
    odd = facts()
    odd["gpu"]["driver_errors"] = [{"kind": "Xid", "code": code, "pci_address": None, "message": "", "lines": 1}]

    assert verdict(fleet(odd), "gpu.xid", "node1") == (status, None)


@pytest.mark.parametrize(
    ("health", "status"),
    [
        ("<summary>Healthy</summary><bandwidth>Full</bandwidth>", "pass"),
        ("<summary>Limited Capacity</summary><bandwidth>Degraded</bandwidth>", "warn"),
        ("<bandwidth>Degraded</bandwidth><route_unhealthy>False</route_unhealthy>", "warn"),
        ("<bandwidth>Full</bandwidth><route_unhealthy>True</route_unhealthy>", "fail"),
    ],
)
def test_fabric_health_with_and_without_a_summary(health, status):
    gpu = f"<gpu><product_name>GB200</product_name><fabric><health>{health}</health></fabric></gpu>"
    report = smi_xml.parse(f"<nvidia_smi_log><driver_version>570.1</driver_version>{gpu}</nvidia_smi_log>")
    odd = facts()
    odd["gpu"]["devices"][3]["fabric_health"] = report.devices[0].fabric_health

    assert finding(fleet(odd), "node1", "gpu.fabric_state").status == status


def test_unreadable_kernel_log_is_unknown():
    odd = facts()
    odd["gpu"].update(
        driver_errors=None, problems=[{"subject": "driver_errors", "kind": "failed", "source": "dmesg", "reason": "no"}]
    )
    run = among_healthy(odd)

    assert problems(run) == {("node2", "gpu.xid", "unknown", None)}
    assert run.status(run.nodes["node2"]) == "unproven"


@pytest.mark.parametrize(
    ("code", "message", "non_fatal", "status"),
    [
        (154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", 0, "pass"),
        (145, "RLW_SRC_TRACK Nonfatal XC0 i0 Link 04", 1, "warn"),
        (149, "NETIR_LINK_EVT Fatal XC0 i0 Link 04", 0, "fail"),
        (999, "something new", 0, "warn"),
    ],
)
def test_xid_sub_cases(code, message, non_fatal, status):
    odd = facts()
    error = {"kind": "Xid", "code": code, "pci_address": None, "message": message, "lines": 1}
    odd["gpu"]["driver_errors"] = [{**error, "non_fatal_events": non_fatal}]

    assert finding(among_healthy(odd), "node2", "gpu.xid").status == status


def test_infiniband_adapter_without_its_driver():
    odd = facts()
    lost = odd["rdma"]["ports"].pop(0)

    assert verdict(among_healthy(odd), "rdma.driver") == ("fail", lost["pci_address"])


def test_counter_stuck_at_its_ceiling():
    odd = facts()
    port(odd, "mlx5_1")["counters"]["link_downed"] = 255

    assert problems(among_healthy(odd)) == {("node2", "rdma.counter_ceiling", "warn", "mlx5_1")}


def test_storage_port_that_is_down_only_warns():
    odd = facts("a800")
    port(odd, "mlx5_4").update(state="DOWN", physical_state="Polling")

    assert problems(among_healthy(odd, "a800")) == {("node2", "rdma.other_ports", "warn", "mlx5_4")}


def test_rails_crowded_on_one_cpu():
    node = facts()
    for name in ("mlx5_4", "mlx5_5"):
        pci_device(node, port(node, name)["pci_address"])["numa_node"] = 0

    assert problems(fleet(node)) == {("node1", "pci.numa_balance", "warn", None)}


def test_slot_too_small_by_design_warns():
    node = facts()
    pci_device(node, port(node, "mlx5_0")["pci_address"]).update(link_speed_gt_s=16.0, max_link_speed_gt_s=16.0)

    assert problems(fleet(node)) == {("node1", "pci.rail_link", "warn", "mlx5_0")}


def test_route_order_decides_which_interface_carries_management():
    odd = facts("h100", "overlapping_subnets")
    odd["network"]["routes"].sort(key=lambda route: route["interface"] != "eno2")
    assert verdict(among_healthy(odd), "network.subnet_overlap") == ("fail", "eno2")

    odd["network"]["rule_selectors"] = [interface(odd, "eno2")["addresses"][0].partition("/")[0]]
    assert verdict(among_healthy(odd), "network.subnet_overlap") == ("pass", None)


def test_only_the_skewed_clock_warns_even_if_the_controller_is_wrong_too():
    run = fleet(facts(), facts(), facts(), facts())
    now = time.time()
    for node, offset_s in zip(run.nodes.values(), (500, 530, 500, 500), strict=True):
        node.contact.sent_at, node.contact.received_at = now, now + 3
        node.facts.started_at, node.facts.finished_at = now + 1 + offset_s, now + 2 + offset_s
    judge_facts(run)

    assert problems(run) == {("node2", "host.clock_skew", "warn", None)}


def test_required_mount_and_containers():
    odd = facts("h100", "mount_missing", "no_docker")
    run = among_healthy(odd, readiness_expect={"mounts": "/raid/", "containers": "yes"})

    assert problems(run) == {
        ("node2", "host.mounts", "fail", "/raid/"),
        ("node2", "host.fstab", "fail", "/raid"),
        ("node2", "software.docker", "fail", None),
        ("node2", "software.container_toolkit", "fail", None),
    }


def test_containers_that_a_systemd_reload_would_strip():
    odd = facts()
    odd["software"]["docker"].update(cgroup_driver="systemd", running_containers=2)
    odd["gpu"]["has_device_links"] = False

    assert verdict(among_healthy(odd), "software.container_devices") == ("warn", None)


def test_fewer_cpus_than_the_pool():
    odd = facts()
    odd["cpu"]["count"] //= 2

    assert problems(among_healthy(odd)) == {("node2", "compare.topology", "warn", "CPU count")}


def test_a_section_that_failed_leaves_the_node_unproven_and_unjudged():
    odd = facts()
    del odd["rdma"]
    odd["problems"] = [{"subject": "rdma", "kind": "timed_out", "source": "node_facts", "reason": "never ended"}]
    run = among_healthy(odd)

    assert problems(run) == {("node2", "node.facts", "unknown", None)}
    assert not run.nodes["node2"].is_usable
