"""Each fault that inspection can see gives exactly its findings, on its node and component, and nothing else."""

import pytest
from support.fleets import SITE_VARIABLES, among_healthy, facts, finding, fleet
from support.runs import problems

EVERY_GPU = [f"GPU{index}" for index in range(8)]
NO_FABRIC = [f"gpu.fabric_state fail {gpu}" for gpu in EVERY_GPU]

H100 = {
    "no_accelerator": ["gpu.present fail"],
    "gpu_missing:3": ["gpu.count fail 0000:1c:00.0"],
    "gpu_off_bus:3": ["gpu.driver fail 0000:1c:00.0", "gpu.xid fail 0000:1c:00.0"],
    "no_nvidia_smi": ["gpu.driver unknown"],
    "smi_garbage": ["gpu.driver unknown"],
    "smi_truncated": ["gpu.driver unknown"],
    "no_driver": ["gpu.driver fail", "gpu.fabric_manager fail"],
    "driver_mismatch": ["gpu.driver fail"],
    "ecc_uncorrectable:2": ["gpu.memory_errors fail GPU2"],
    "sram_threshold:2": ["gpu.memory_errors fail GPU2"],
    "ecc_off:1": ["gpu.ecc_mode warn GPU1"],
    "remap_pending:4": ["gpu.row_remap fail GPU4"],
    "remap_failed:5": ["gpu.row_remap fail GPU5"],
    "hbm_failing:6": ["gpu.xid fail GPU6", "gpu.xid warn GPU6"],
    "recovery_action:7": ["gpu.recovery_action fail GPU7"],
    "power_brake:1": ["gpu.slowdown fail GPU1"],
    "hot_gpu:2": ["gpu.slowdown fail GPU2", "gpu.temperature warn GPU2", "gpu.thermal_limit fail GPU2"],
    "low_power_limit:3": ["gpu.power_limit warn GPU3"],
    "xid:4": ["gpu.xid fail GPU4"],
    "sxid": ["gpu.sxid fail 0000:06:00.0"],
    "nvlink_down:5": ["gpu.nvlink_count fail GPU5"],
    "nvlink_slow:6": ["gpu.nvlink_speed fail GPU6"],
    "nvlink_recovered:6": ["gpu.nvlink_errors warn GPU6"],
    "pcie_fatal:3": ["pci.errors fail 0000:19:01.0"],
    "machine_check": ["host.machine_checks fail CPU_SrcID#0_MC#1_Chan#0_DIMM#0"],
    "nvme_lost": ["host.nvme_errors fail nvme4"],
    "hca_firmware_stopped:mlx5_2": ["rdma.adapter_errors fail mlx5_2"],
    "p2p_off:7": ["gpu.peer_access fail GPU7"],
    "fabric_manager_stopped": ["gpu.fabric_manager fail", *NO_FABRIC],
    "fabric_manager_mismatch": ["gpu.fabric_manager fail", *NO_FABRIC],
    "fabric_unhealthy:2": ["gpu.fabric_state fail GPU2"],
    "inforom_corrupt": ["gpu.driver fail"],
    "automatic_updates": ["gpu.fabric_manager warn"],
    "mig_on:1": ["gpu.mig fail GPU1"],
    "compute_mode:2": ["gpu.compute_mode fail GPU2"],
    "pcie_narrow:3": ["pci.accelerator_link warn GPU3"],
    "pcie_narrow:mlx5_2": ["pci.rail_link fail mlx5_2"],
    "pcie_slow:mlx5_1": ["pci.rail_link fail mlx5_1"],
    "pcie_uplink_narrow": ["pci.accelerator_link warn GPU0", "pci.rail_link fail mlx5_0"],
    "iommu_translating": ["pci.iommu warn", "compare.kernel_settings warn boot options"],
    "rail_down:mlx5_3": ["rdma.port_state fail mlx5_3"],
    "rail_missing:mlx5_3": ["rdma.rail_count fail mlx5_3", "pci.near_rail warn GPU3"],
    "rail_degraded:mlx5_4": ["rdma.port_rate fail mlx5_4"],
    "no_subnet_manager:mlx5_5": ["rdma.subnet_manager fail mlx5_5"],
    "bad_cable:mlx5_6": ["rdma.cable fail mlx5_6"],
    "mlxlink_fails:mlx5_6": ["rdma.cable unknown mlx5_6"],
    "mlxlink_garbled:mlx5_6": ["rdma.cable unknown mlx5_6"],
    "mlxlink_unsupported:mlx5_6": [],
    "old_firmware:mlx5_7": ["compare.firmware warn mlx5_7"],
    "vbios_differs:3": ["compare.firmware warn GPU3"],
    "rail_renamed": ["compare.names warn rails"],
    "extra_hca": ["compare.names warn rails"],
    "old_driver": ["compare.versions warn driver"],
    "numa_balancing": ["compare.kernel_settings warn NUMA balancing"],
    "overlapping_subnets": ["network.subnet_overlap warn eno1,eno2"],
    "low_memory": ["host.memory_size warn"],
    "memory_errors": ["host.memory_errors fail"],
    "disk_full": ["host.disk_space fail /"],
    "inodes_full": ["host.inodes fail /"],
    "mount_missing": ["host.fstab fail /raid"],
    "dimm_missing": ["host.memory_modules warn CPU1_DIMM_C1", "host.memory_size warn"],
    "stuck_process": ["host.stuck_processes warn"],
    "memory_leaked:3": ["gpu.idle_memory fail GPU3"],
    "link_flapped:mlx5_2": ["network.link_flaps fail mlx5_2"],
    "fan_stopped": ["bmc.fans fail FAN2", "bmc.events warn Fan #0x02"],
    "power_supply_failed": ["bmc.power_supplies fail PS2 Status"],
    "cpu_capped": ["cpu.frequency_limit warn"],
}
OTHER_PROFILES = {
    ("l40s", "no_roce_gid:mlx5_1"): ["rdma.roce_gid fail mlx5_1"],
    ("l40s", "link_flapped:mlx5_1"): ["network.link_flaps fail mlx5_1"],
    ("l40s", "wrong_mtu:mlx5_2"): ["rdma.roce_mtu fail mlx5_2"],
    ("a800", "bond_degraded"): ["network.bond warn bond0"],
    ("a800", "rail_down:mlx5_5"): ["rdma.port_state fail mlx5_5"],
    ("b200", "fabric_manager_stopped"): ["gpu.fabric_manager fail", *NO_FABRIC],
    ("b200", "nvlsm_stopped"): ["gpu.fabric_manager warn"],
    ("cloud-vm", "rail_down:mlx5_1"): ["rdma.port_state fail mlx5_1"],
}
PLANTED = {**{("h100", fault): found for fault, found in H100.items()}, **OTHER_PROFILES}
PROFILES = ("h100", "a800", "l40s", "b200", "cloud-vm")


@pytest.mark.parametrize(("profile", "fault"), PLANTED)
def test_fault_is_named(profile, fault):
    run = among_healthy(facts(profile, fault), profile)

    expected = {("node2", *[*line.split(" ", 2), None][:3]) for line in PLANTED[profile, fault]}
    assert problems(run) == expected
    assert len(run.pools) == 1
    assert all(found.remedy for found in run.nodes["node2"].findings if found.is_problem)


def test_odd_but_harmless_things_raise_nothing():
    odd = facts("h100", "unused_port", "old_port_errors", "remap_repaired", "harmless_xid", "no_docker", "bmc")
    run = among_healthy(odd)

    assert problems(run) == set()
    assert "down and no rail" in finding(run, "node2", "rdma.other_ports").observed


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("size", [1, 3])
def test_healthy_profile_is_quiet(profile, size):
    run = fleet(*(facts(profile) for _ in range(size)), **SITE_VARIABLES.get(profile, {}))

    assert problems(run) == set()
    assert {run.status(node) for node in run.nodes.values()} == {"audited"}


def test_mixed_cluster_is_quiet_and_has_a_pool_for_each_profile():
    run = fleet(*(facts(profile) for profile in PROFILES * 2), **SITE_VARIABLES["a800"])

    assert problems(run) == set()
    assert [len(nodes) for nodes in run.pools.values()] == [2] * len(PROFILES)


@pytest.mark.parametrize(
    ("fault", "check", "kind"),
    [
        ("remap_pending:4", "gpu.row_remap", "reset"),
        ("remap_failed:5", "gpu.row_remap", "return"),
        ("driver_mismatch", "gpu.driver", "reset"),
        ("inforom_corrupt", "gpu.driver", "return"),
        ("fabric_manager_stopped", "gpu.fabric_manager", "reset"),
        ("no_subnet_manager:mlx5_5", "rdma.subnet_manager", "configure"),
        ("rail_down:mlx5_3", "rdma.port_state", "reseat"),
    ],
)
def test_remedy_is_of_the_right_kind(fault, check, kind):
    assert finding(among_healthy(facts("h100", fault)), "node2", check).remedy.kind == kind


def test_fabric_manager_mismatch_gives_both_full_versions():
    found = finding(among_healthy(facts("h100", "fabric_manager_mismatch")), "node2", "gpu.fabric_manager")

    assert (found.observed, found.expected) == ("version 580.230.02", "version 580.105.08")


def test_a_lone_node_that_lost_a_gpu_fails_by_its_board():
    assert finding(fleet(facts("h100", "gpu_missing:3")), "node1", "gpu.count").status == "fail"
