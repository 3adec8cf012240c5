"""Whole nodes of the Ascend generations that have no simulated profile, with npu-smi replaying captures."""

import re

from lab.simulator import build
from support.corpus import CORPUS, needs_corpus
from support.runs import inspected

pytestmark = needs_corpus
CAPTURES = CORPUS / "other" / "npu-smi"
NPU_SMI = """#!/bin/sh
case "$*" in
  info) exec /bin/cat "{table}" ;;
  *board*) exec /bin/cat "{board}" ;;
  *) echo "This device does not support the query."; exit 1 ;;
esac
"""


def node_showing(tmp_path, capture, device_id):
    """A simulated server whose NPUs are those of a capture, moved to its own PCI addresses."""
    table = (CAPTURES / capture).read_text()
    captured = list(dict.fromkeys(re.findall(r"0000:\S+", table)))

    def keep_as_many_cards(machine):
        for card in machine.accelerators:
            machine.device(card.address).device = device_id
        for card in machine.accelerators[len(captured) :]:
            machine.pci.remove(machine.device(card.address))
        del machine.accelerators[len(captured) :]

    cluster = build(tmp_path / "cluster", 1, "ascend910b", tuned=True, customize=keep_as_many_cards)
    node = cluster.node("node001")
    moved = dict(zip(captured, (card.address for card in node.machine.accelerators), strict=True))
    (tmp_path / "table").write_text(re.sub(r"0000:\S+", lambda match: moved[match.group()], table))
    script = NPU_SMI.format(table=tmp_path / "table", board=CAPTURES / "board-910a-23.0.5.txt")
    (cluster.roots["node001"] / "usr/local/bin/npu-smi").write_text(script)
    return inspected(cluster).nodes["node001"]


def test_310p_has_two_chips_on_each_pci_address_and_needs_no_ports(tmp_path):
    node = node_showing(tmp_path, "info-310p3-duo-24.1.0.txt", 0xD500)
    gpu = node.facts.gpu
    assert (gpu.generation, len(gpu.pci_addresses), len(gpu.devices), node.networks.rails) == ("310P", 4, 8, [])
    assert [finding for finding in node.findings if finding.status in ("fail", "unknown")] == []


def test_910a_with_two_warnings_and_a_job(tmp_path):
    node = node_showing(tmp_path, "info-910a-24.1.rc2-two-warnings.txt", 0xD801)
    assert "hlt_host_devmm_" in node.busy.reason
    health = {(it.component, it.status) for it in node.findings if it.check == "npu.health" and it.is_problem}
    assert health == {("NPU3", "warn"), ("NPU7", "warn")}
    # The queries that this npu-smi refuses are not passed.
    refused = {(it.check, it.status) for it in node.findings if it.check in ("npu.memory_errors", "npu.hccs")}
    assert refused == {("npu.memory_errors", "unknown"), ("npu.hccs", "not_applicable")}
    assert "HCCS link health" in node.not_tested
