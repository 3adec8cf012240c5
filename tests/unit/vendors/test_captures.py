"""Captures of Huawei's, Hygon's and AMD's tools give the values in the corpus's index."""

from collections import Counter

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.text import ParseError
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.ascend import (
    cann,
    collectives,
    hccn,
    npu_smi,
)
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.dcu import rocm_smi
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.registry import VENDORS
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._vendors.suite import Workload
from support.corpus import captures


def each(prefix):
    return pytest.mark.parametrize(("path", "expect"), captures("other", prefix))


def only(values):
    (value,) = set(values)
    return value


def count_links(links):
    return Counter(link for row in links.values() for link in row.values() if link != "X")


@each("npu-smi/info-")
def test_npu_table(path, expect):
    report = npu_smi.parse(path.read_text())
    chips = report.devices
    found = {
        "version": report.version.lower(),
        "cards": len({chip.card_id for chip in chips}),
        "card_ids": sorted({chip.card_id for chip in chips}),
        "chips": len(chips),
        "name": only(chip.model for chip in chips),
        "not_ok": {str(chip.card_id): chip.health for chip in chips if chip.health != "OK"},
        "hbm_total_mb": chips[0].memory_mib,
        "processes": sum(len(chip.processes) for chip in chips),
    }
    assert {key: found[key] for key in expect} == {**expect, "version": expect["version"].lower()}
    assert [chip.name for chip in chips] == [f"NPU{index}" for index in range(expect["chips"])]
    assert all(chip.pci_address and chip.temperature_c for chip in chips)
    assert report.lists_processes == ("Process id" in path.read_text())


@each("npu-smi/topo-")
def test_npu_topology(path, expect):
    topology = npu_smi.parse_topology(path.read_text())
    assert (len(topology.links), count_links(topology.links)) == (expect["devices"], expect["links"])
    assert expect.get("cpu_affinity", {}).items() <= topology.cpu_affinity.items()


@each("npu-smi/map-")
def test_npu_ids(path, expect):
    chips = npu_smi.parse_mapping(path.read_text())
    assert {"card_ids": [only(c.card_id for c in chips)], "logic_ids": [c.logic_id for c in chips]} == expect


@each("npu-smi/board-")
def test_npu_board(path, expect):
    board = npu_smi.parse_board(path.read_text())
    assert expect == {
        "driver": board.driver_version,
        "firmware": board.firmware_version,
        "compatibility": board.compatibility,
        "pci_vendor": board.pci_vendor_id,
        "pci_device": board.pci_device_id,
    }


@each("npu-smi/health-")
def test_npu_health(path, expect):
    health = npu_smi.parse_health(path.read_text())
    assert {"health": health.status, "codes": health.codes} == expect
    assert len(health.details) == len(health.codes)


@each("hccn_tool/transcript")
def test_hccn_replies(path, expect):
    blocks = [f"{block}\n".split("\n", 1) for block in path.read_text().split("\n\n")]

    def replies(query):
        return [reply for command, reply in blocks if f" {query} " in command]

    assert list(map(hccn.parse_net_health, replies("-net_health"))) == expect["net_health"]
    assert hccn.parse_link(*replies("-link")) == expect["link"]
    assert hccn.parse_tls(*replies("-tls")) == expect["tls_switch"]
    assert hccn.parse_link_history(*replies("-link_stat")) == hccn.LinkHistory(expect["link_up_count"], 1)
    for reply, address in zip(replies("-ip"), expect["ip"].values(), strict=True):
        if address is None:
            with pytest.raises(ParseError, match="printed nothing"):
                hccn.parse_address(reply)
        else:
            assert hccn.parse_address(reply) == f"{address}/24"


@each("hccn_tool/tls-")
def test_tls_switch(path, expect):
    assert list(map(hccn.parse_tls, path.read_text().splitlines())) == list(expect["tls_switch"].values())


@each("hccn_tool/hccn-")
def test_hccn_conf(path, expect):
    ports = hccn.parse_config(path.read_text())
    assert expect == {
        "devices": len(ports),
        "address_0": ports[0]["address"],
        "address_7": ports[7]["address"],
        "tls_enable": [int(port["tls_enable"]) for port in ports.values()],
    }


@each("cann/")
def test_version_files(path, expect):
    if path.suffix == ".cfg":
        assert cann.parse_version_cfg(path.read_text()) == (expect["cann"], expect["internal"])
    else:
        fields = cann.parse_info(path.read_text())
        keys = {"driver": "version", "cann": "version", "package": "package_name"}
        assert {name: fields[keys.get(name, name)] for name in expect} == expect


@each("hccl_test/")
def test_hccl_test(path, expect):
    (table,) = collectives.parse_tables(path.read_text())
    last = table.rows[-1]
    assert expect == {
        "rows": len(table.rows),
        "all_success": all(row.correct for row in table.rows),
        "last": {"bytes": last.bytes, "time_us": last.time_us, "alg_bandwidth": last.printed_algbw},
    }


@each("hccl_test/")
def test_hccl_bandwidth_becomes_bus_bandwidth_in_decimal_units(path, expect):
    (run,) = VENDORS["ascend"].suite.parse(path.read_text(), Workload(), 8).runs
    gibibytes_s = expect["last"]["alg_bandwidth"]
    assert run.rows[-1].busbw_gbytes_s == pytest.approx(gibibytes_s * 2**30 / 1e9 * 2 * 7 / 8, abs=0.01)
    assert (run.complete, run.wrong_values) == (True, 0)


@each("rccl-tests/")
def test_rccl_tests(path, expect):
    (run,) = VENDORS["dcu"].suite.parse(path.read_text(), Workload(), 4).runs
    found = (run.ranks, len(run.rows), run.average_busbw_gbytes_s, run.out_of_bounds)
    assert found == (expect["ranks"], expect["rows"], expect["avg_busbw"], expect["out_of_bounds"])


@each("hy-smi/table-")
def test_dcu_table(path, expect):
    cards = rocm_smi.parse(path.read_text()).devices
    assert expect == {
        "cards": len(cards),
        "perf": only(card.performance_level for card in cards),
        "power_cap_w": only(card.power_limit_w for card in cards),
        "mode": only(card.mode for card in cards),
        "max_temp_c": max(card.temperature_c for card in cards),
    }


@each("hy-smi/k100ai")
def test_hygon_json(path, expect):
    cards = rocm_smi.parse(path.read_text()).devices
    assert expect == {
        "cards": len(cards),
        "device_id": f"0x{cards[0].pci_device_id}",
        "vram_total_mib": cards[0].memory_mib,
        "temp_edge_c": cards[0].temperature_c,
    }


@each("rocm-smi/")
def test_amd_json(path, expect):
    report = rocm_smi.parse(path.read_text())
    assert len(report.devices) == expect["cards"]
    assert report.driver_version == expect["driver"]
    assert count_links(report.links) == {expect["link_type"]: 12}
    assert only((f"0x{card.pci_device_id}", card.performance_level, card.memory_mib) for card in report.devices) == (
        expect["device_id"],
        expect["perf"],
        expect["vram_total_bytes"] >> 20,
    )


@each("hy-smi/showtopo")
def test_dcu_topology(path, expect):
    topology = rocm_smi.parse_topology(path.read_text())
    assert expect == {
        "devices": len(topology.links),
        "links": count_links(topology.links),
        "numa_nodes": sorted(set(topology.numa_nodes.values())),
    }
    assert count_links(topology.peer_access) == {True: 56}
