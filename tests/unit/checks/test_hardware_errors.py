"""Errors that the kernel and the NVLinks count: in each wording, since boot, and under load."""

from dataclasses import asdict
from pathlib import Path

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.host import Host
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._parsers import aer, kernel_errors
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes import errors
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes.kernel_log import KernelLog
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._probes.pci import PciDevice, PciFacts
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.nvidia import kernel_log, smi_nvlink
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks import health
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Reply
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import LoadTest
from lab.simulator import build, collective
from support.fleets import booted, facts, finding, fleet
from support.runs import facts_of, problems
from support.site import Site

PORT, GPU = "0000:00:03.0", "0000:03:00.0"
MLX5 = f"mlx5_core {GPU}: print_health_info:431:(pid 0):"


def record(severity, *lines, number="{1}"):
    return [f"{number}[Hardware Error]:  {line}" for line in (f"Error 0, type: {severity}", *lines)]


WORDINGS = {
    "3.10, with the source as an id": (
        [f"pcieport {PORT}: AER: Uncorrected (Fatal) error received: id=0300"],
        {("pcie_fatal", GPU): 1},
    ),
    "3.10, a port that gives no source": (
        [
            f"pcieport {PORT}: AER: Multiple Corrected error received: id=0000",
            f"nvidia {GPU}: PCIe Bus Error: severity=Corrected, type=Data Link Layer, id=0300(Transmitter ID)",
            f"nvidia {GPU}:   device [10de:1db4] error status/mask=00001000/00002000",
        ],
        {("pcie_corrected", GPU): 1},
    ),
    "rwth-i6/returnn 1500": (
        [
            f"pcieport {PORT}: AER: Multiple Uncorrected (Fatal) error received: {PORT}",
            f"pcieport {PORT}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer, (Requester ID)",
            f"pcieport {PORT}:   device [8086:6f08] error status/mask=00004020/00000000",
            f"nvidia {GPU}: AER: can't recover (no error_detected callback)",
            f"pcieport {PORT}: AER: device recovery failed",
        ],
        {("pcie_fatal", PORT): 1, ("pcie_not_recovered", PORT): 1},
    ),
    "6.1 under QEMU, after `pcie_aer_inject_error PORT UNSUP`": (
        [
            f"pcieport {PORT}: AER: Uncorrected (Non-Fatal) error message received from {PORT}",
            f"pcieport {PORT}: PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=Transaction Layer",
            f"pcieport {PORT}:   device [1b36:000c] error status/mask=00100000/00000000",
            f"pcieport {PORT}: AER: device recovery failed",
        ],
        {("pcie_unsupported", PORT): 1, ("pcie_not_recovered", PORT): 1},
    ),
    "the journal, which lacks the port's notice": (
        [f"gpu01 kernel: nvidia {GPU}: AER: PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Inaccessible"] * 2,
        {("pcie_non_fatal", GPU): 2},
    ),
    "containment": (
        [
            f"dpc {PORT}:pcie010: DPC containment event, status:0x1f01",
            f"pcieport {PORT}: DPC: containment event, status:0x1f01",
        ],
        {("pcie_contained", PORT): 2},
    ),
    "firmware first": (record("fatal", "section_type: PCIe error", f"device_id: {GPU}"), {("pcie_fatal", GPU): 1}),
    "firmware first, after probing": (
        [
            *record("recoverable", "section_type: PCIe error", f"device_id: {GPU}"),
            f"nvidia {GPU}: AER: aer_status: 0x00100000, aer_mask: 0x00010000",
        ],
        {("pcie_unsupported", GPU): 1},
    ),
    "firmware, of memory": (
        [
            *record("corrected", "fru_text: B4", "section_type: memory error"),
            *record("recoverable", "section_type: ARM processor error"),
        ],
        {("host_corrected", "B4"): 1, ("host_uncorrected", None): 1},
    ),
    "firmware, of an earlier boot": (
        [
            *record("fatal", "section_type: Firmware Error Record Reference", number=""),
            *record("fatal", "section_type: memory error", number=""),
        ],
        {("host_before_boot", None): 1},
    ),
    "machine checks": (
        [
            "mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 1: bd80000000100134",
            "mce: [Hardware Error]: CPU 4: Machine Check: 0 Bank 7: 9c00104001010091",
            "[Hardware Error]: CPU:5 (19:1:1) MC17_STATUS[Over|CE|MiscV|AddrV|-|-|SyndV|CECC|-]: 0xdc2040000000011b",
            "[Hardware Error]: CPU:6 (19:1:1) MC17_STATUS[-|-|MiscV|AddrV|-|-|SyndV|UECC|Deferred]: 0x9c2030000000011b",
        ],
        {
            ("host_uncorrected", "CPU3"): 1,
            ("host_corrected", "CPU4"): 1,
            ("host_corrected", "CPU5"): 1,
            ("host_uncorrected", "CPU6"): 1,
        },
    ),
    "EDAC": (
        [
            "EDAC MC0: 40 CE on mc#0csrow#2channel#1 (csrow:2 channel:1 page:0x0)",
            "EDAC MC0: 0 UE read error on DIMM_A1 (page:0x0)",
        ],
        {("host_corrected", "mc#0csrow#2channel#1"): 40},
    ),
    "NVMe": (
        [
            "nvme 0000:04:00.0: I/O 12 QID 3 timeout, reset controller",
            "nvme nvme1: I/O 12 QID 3 timeout, aborting",
            "nvme nvme2: Removing after probe failure status: -19",
            "blk_update_request: critical medium error, dev nvme3n1, sector 4096",
        ],
        {("disk_reset", "0000:04:00.0"): 1, ("disk_lost", "nvme2"): 1, ("disk_medium", "nvme3"): 1},
    ),
    "NVMe, given up at boot by newer kernels, and bound twice": (
        [
            "nvme 0000:c1:00.0: probe with driver nvme failed with error -5",
            "nvme: probe of 0000:c2:00.0 failed with error -19",
            "nvme nvme0: Removing after probe failure status: -16",
        ],
        {("disk_lost", "0000:c1:00.0"): 1, ("disk_lost", "0000:c2:00.0"): 1},
    ),
    "mlx5's misspelt recovery": ([f"{MLX5} health revovery succeded"], {("adapter_recovered", GPU): 1}),
    "mlx5 without severities": ([f"{MLX5} synd 0x8: unrecoverable hardware error"], {("adapter_assert", GPU): 1}),
    "mlx5's trifles": (
        [
            f"{MLX5} Health issue observed, firmware internal error, severity(5) NOTICE:",
            f"{MLX5} synd 0x1: firmware internal error",
            f"{MLX5} ACCESS_REG(0x805) op_mod(0x1) failed, status bad resource(0x5), syndrome (0x305684), err(-22)",
            f"mlx5_core {GPU}: Port module event: module 0, Cable unplugged",
        ],
        {},
    ),
}


def stamped(lines, start_s=5000):
    return "".join(f"[{start_s + position:5}.000001] {line}\n" for position, line in enumerate(lines))


def tallied(counts):
    return {(count.kind, count.part): count.count for count in counts}


@pytest.mark.parametrize("name", WORDINGS)
def test_wording(name):
    lines, expected = WORDINGS[name]

    assert tallied(kernel_errors.parse(stamped(lines))) == expected


def test_a_bank_that_is_read_at_boot_tells_of_the_time_before():
    banks = [
        f"mce: [Hardware Error]: CPU {cpu}: Machine Check: 0 Bank 4: {top}00000000800400"
        for cpu, top in enumerate(("ee", "be"))
    ]

    assert tallied(kernel_errors.parse(stamped(banks, start_s=1))) == {("host_before_boot", "CPU1"): 1}


def test_counters_with_the_long_names_of_linux_4_19():
    text = "Receiver Error 2\nBad TLP 1\nAdvisory Non-Fatal 40\nTOTAL_ERR_COR 43"

    assert aer.parse_counters(aer.CORRECTED, text) == {"pcie_corrected": 3, "pcie_advisory": 40}


def test_what_only_a_root_port_has_counted_is_laid_on_it(tmp_path):
    files = {
        f"{PORT}/aer_dev_fatal": "",
        f"{PORT}/aer_rootport_total_err_fatal": "3",
        f"{GPU}/aer_dev_fatal": "TOTAL_ERR_FATAL 1",
    }
    for name, text in files.items():
        path = Path(tmp_path, "sys/bus/pci/devices", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    read = errors.probe(Host(str(tmp_path)), PciFacts([PciDevice(PORT), PciDevice(GPU, bridges=[PORT])]), KernelLog())

    assert tallied(read.counts) == {("pcie_fatal", PORT): 2, ("pcie_fatal", GPU): 1}


def with_errors(*counts, profile="h100"):
    """Each as `(kind, part, count, last_s)`. The part may be `GPU3`, `mlx5_3`, or `above GPU3` for the next bridge."""
    edited = facts(profile)
    places = {device["name"]: device["pci_address"] for device in edited["gpu"]["devices"]}
    places |= {port["device"]: port["pci_address"] for port in edited["rdma"]["ports"]}
    bridges = {device["address"]: device["bridges"] for device in edited["pci"]["devices"]}
    places |= {f"above {name}": bridge for name, address in places.items() for bridge in bridges[address][-1:]}
    edited["errors"]["counts"] = [
        asdict(kernel_errors.ErrorCount(kind, places.get(part, part), *rest)) for kind, part, *rest in counts
    ]
    return edited


def verdicts(run):
    return {found[1:] for found in problems(run)}


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([("pcie_contained", "above GPU3")], ("pci.errors", "fail", "GPU3")),
        ([("pcie_non_fatal", "mlx5_3")], ("pci.errors", "warn", "mlx5_3")),
        ([("pcie_non_fatal", "GPU3"), ("pcie_not_recovered", "above GPU3")], ("pci.errors", "fail", "GPU3")),
        ([("pcie_corrected", "GPU3", 1000)], ("pci.errors", "warn", "GPU3")),
        (
            [("pcie_fatal", "0000:f0:00.0"), ("pcie_corrected", "0000:f1:00.0", 9000)],
            ("pci.errors", "warn", "0000:f0:00.0"),
        ),
        ([("host_corrected", "B4", 100)], ("host.machine_checks", "warn", "B4")),
        ([("disk_reset", "nvme1")], ("host.nvme_errors", "warn", "nvme1")),
        (
            [("adapter_fatal", "mlx5_3", 1, 90), ("adapter_recovered", "mlx5_3", 1, 99)],
            ("rdma.adapter_errors", "warn", "mlx5_3"),
        ),
        (
            [("adapter_fatal", "mlx5_3", 2, 200), ("adapter_recovered", "mlx5_3", 1, 99)],
            ("rdma.adapter_errors", "fail", "mlx5_3"),
        ),
        ([("adapter_fatal", "0000:f0:00.0")], ("rdma.adapter_errors", "warn", "0000:f0:00.0")),
    ],
)
def test_verdict_since_boot(counts, expected):
    assert verdicts(fleet(with_errors(*counts))) == {expected}


@pytest.mark.parametrize(("profile", "name"), [("ascend910b", "NPU2"), ("dcu", "DCU2")])
def test_every_vendor_is_judged(profile, name):
    found = finding(fleet(with_errors(("pcie_fatal", name), profile=profile)), "node1", "pci.errors")

    assert (found.status, found.component) == ("fail", name)


def test_a_shared_bridge_names_all_that_is_below_it():
    found = finding(fleet(facts("h100", "pcie_fatal:3")), "node1", "pci.errors")

    assert found.observed.startswith("fatal PCIe errors at 0000:19:01.0, above GPU3, mlx5_3: 1 since boot")


def after_load(before, after, **variables):
    run = fleet(before, **variables)
    node = run.nodes["node1"]
    node.under_test = LoadTest("node_collective")
    node.replies["node_facts"] = Reply({"ansible_facts": {"node_facts": booted(after, 1)}}, received_at=2**32)
    health.judge(run, [node])
    return {
        (it.check, it.status, it.component)
        for it in node.stage_findings
        if it.is_problem and it.check != health.HEALTH.id
    }


@pytest.mark.parametrize(
    ("kind", "before", "after", "status"),
    [
        ("pcie_corrected", (950, 10), (1049, 99), None),
        ("pcie_corrected", (5000, 10), (5100, 99), "warn"),
        ("pcie_corrected", (5000, 10), (15000, 99), "fail"),
        ("pcie_non_fatal", (1, 10), (1, 10), None),
        ("pcie_non_fatal", (1, 10), (2, 99), "fail"),
        ("pcie_non_fatal", (3, 10), (1, 99), "fail"),  # the ring buffer has wrapped
        ("pcie_unsupported", (1, 10), (2, 99), "warn"),
    ],
)
def test_growth_under_load(kind, before, after, status):
    found = after_load(with_errors((kind, "GPU3", *before)), with_errors((kind, "GPU3", *after)))

    assert found == ({("pci.errors", status, "GPU3")} if status else set())


def test_a_waiver_for_old_errors_does_not_cover_new_ones():
    waivers = [{"check": "pci.errors", "reason": "the riser was replaced"}]
    run = fleet(with_errors(("pcie_fatal", "GPU3", 5)), readiness_waivers=waivers)
    node = run.nodes["node1"]
    assert not node.has_failed

    node.under_test = LoadTest("node_collective")
    after = booted(with_errors(("pcie_fatal", "GPU3", 6)), 1)
    node.replies["node_facts"] = Reply({"ansible_facts": {"node_facts": after}}, received_at=2**32)
    health.judge(run, [node])
    assert node.has_failed


def test_a_log_that_is_lost_under_load_is_unknown():
    after = facts()
    after["errors"]["problems"] = [{"subject": "kernel_log", "kind": "failed", "source": "dmesg", "reason": "no"}]

    assert ("pci.errors", "unknown", None) in after_load(facts(), after)


@pytest.mark.parametrize("profile", ["h100", "b200"])
def test_faults_that_only_the_simulated_load_brings_out(tmp_path, profile):
    faults = ["1:harmless_kernel_errors", "1:pcie_noisy:mlx5_1", "1:nvlink_noisy:2", "1:pcie_fatal_under_load:3"]
    node = build(tmp_path / "cluster", 1, profile, True, faults).node("node001")
    before = facts_of(node.root)
    collective.load([collective.Member(node, {}, node.machine.accelerators)])

    assert verdicts(fleet(before)) == set()
    assert after_load(before, facts_of(node.root)) == {
        ("pci.errors", "fail", "mlx5_1"),
        ("pci.errors", "fail", node.machine.pick_device("3").path[1]),
        ("gpu.nvlink_errors", "fail", "GPU2"),
    }


def test_a_failure_under_load_outlasts_a_reboot_and_an_audit(tmp_path):
    site = Site(tmp_path, 2)

    def storm(node_facts):
        address = node_facts["gpu"]["devices"][3]["pci_address"]
        node_facts["errors"]["counts"] = [{"kind": "pcie_corrected", "part": address, "count": 20000}]

    site.meanwhile = lambda: site.edits["gpu02"].append(storm)
    loaded = site.run()
    site.meanwhile = lambda: None
    site.edits["gpu02"].clear()
    audited, repaired = site.run(check=True), site.run()

    assert [it.against("gpu02") for it in (loaded, audited, repaired)] == [{"pci.errors"}, {"pci.errors"}, set()]
    assert [it.statuses["gpu02"] for it in (loaded, audited, repaired)] == ["not_ready", "not_ready", "ready"]


def test_nvlink_counters_that_are_absent_or_cut_short():
    title = "GPU 0: NVIDIA A100 (UUID: GPU-a)\n"
    for text in (f"{title}\t Link 0: CRC Errors: N/A\n", "NVML: Not Supported\n"):
        assert smi_nvlink.parse_errors(text, {"GPU0": 2}) is None
    for text in ("", title, f"{title}\t Link 0: CRC Errors: 0\n"):
        with pytest.raises(ParseError):
            smi_nvlink.parse_errors(text, {"GPU0": 2})


def test_an_nvlink_that_could_not_recover_fails():
    odd = facts("b200")
    odd["gpu"]["nvlink_errors"] = [{"gpu": "GPU1", "link": 7, "counter": "link recovery failed events", "count": 1}]
    found = finding(fleet(odd), "node1", "gpu.nvlink_errors")

    assert (found.status, found.component, found.observed) == (
        "fail",
        "GPU1",
        "link recovery failed events on link 7: 1 since boot",
    )


def test_an_nvlink_counter_at_its_ceiling_can_clear_nothing():
    odd = facts()
    odd["gpu"]["nvlink_errors"] = [{"gpu": "GPU1", "link": 7, "counter": "crc errors", "count": 65535}]

    assert problems(fleet(odd)) == {("node1", "gpu.nvlink_errors", "unknown", "GPU1")}


def xids(*texts):
    edited = facts()
    edited["gpu"]["driver_errors"] = [asdict(error) for error in kernel_log.parse_overlapping(texts)]
    return finding(fleet(edited), "node1", "gpu.xid").status


@pytest.mark.parametrize(
    ("code", "status"),
    [(151, "fail"), (167, "fail"), (169, "fail"), (173, "fail"), (175, "fail"), (137, "pass"), (162, "pass")],
)
def test_newer_xids(code, status):
    assert xids(f"NVRM: Xid (PCI:0000:01:00): {code}, text") == status


def test_an_xid_of_a_mig_instance():
    assert xids("NVRM: Xid (PCI:0000:01:00 GPU-I:05 GPU-CI:00): 95, pid=7062, name=python, Uncontained") == "fail"


def test_a_fatal_xid_counts_whichever_copy_of_the_log_has_it():
    fatal, mild = (
        f"NVRM: Xid (PCI:0000:01:00): 145, RLW_RXPIPE {word} XC0 i0 Link 13\n" for word in ("Fatal", "Nonfatal")
    )

    assert [xids(mild, mild), xids(mild * 2, fatal), xids(fatal, mild * 2)] == ["warn", "fail", "fail"]


@pytest.mark.parametrize(("driver", "status"), [("615.71.09", "fail"), ("620.85.02", "pass")])
def test_fabric_manager_has_its_own_versions_from_driver_620(driver, status):
    edited = facts()
    edited["gpu"]["driver_version"] = driver

    assert finding(fleet(edited), "node1", "gpu.fabric_manager").status == status
