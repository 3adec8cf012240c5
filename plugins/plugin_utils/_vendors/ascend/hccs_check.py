"""The HCCS links between the NPUs of a node."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._base.problem import problem_with
from ....module_utils._vendors.ascend.npu_smi import Hccs
from ....module_utils._vendors.ascend.probe import AscendFacts
from ..._model.finding import Check, Finding, NotTested, Remedy
from ..._model.rules import usual_or_greatest, vendor_check
from ..._model.run import Node
from .device_checks import unread

_DIRECT_LINKS = {"HCCS", "HCCS_SW", "SIO", "UB"}
_LANES = 4
_NO_LINKS = Remedy(
    "reset", "power-cycle the node, then have its NPU board checked. Waive this if it was sold without HCCS."
)
_RESEAT = Remedy("reseat", "power the node off and reseat the NPU's module; for one link, also the module at its end.")


@vendor_check(
    AscendFacts,
    "npu.hccs",
    title="Each NPU has its HCCS links",
    reads="npu-smi info -t hccs and -t topo",
    rule=f"Fails for an NPU whose links npu-smi calls unhealthy, that has a link on fewer than {_LANES} lanes, or that "
    "has fewer links or direct peers than most on its node. A server may be wired as one mesh, as two, or not at all. "
    "A 910A cannot report its links, so only the all-reduce within the node tests them.",
)
def hccs(check: Check, node: Node, gpu: AscendFacts) -> Iterator[Finding | NotTested]:
    if not gpu.devices or not gpu.is_for_training:
        return
    if not gpu.reports_hccs:
        yield (
            skipped := NotTested(
                "HCCS link health", "npu-smi cannot read it on a 910A; the all-reduce uses those links"
            )
        )
        yield check.not_applicable(skipped.why)
        return
    links = {chip.name: _links(chip.hccs) for chip in gpu.devices if chip.hccs}
    # NA is a pair that npu-smi could not look up, which may be joined.
    rows = gpu.topology.links if gpu.topology else {}
    peers = {name: sum(link in {*_DIRECT_LINKS, "NA"} for link in row.values()) for name, row in rows.items()}
    topology_problem = problem_with("topology", gpu.problems)
    if not any(links.values()) and not any(peers.values()):
        if any(chip.hccs and not chip.hccs.is_healthy for chip in gpu.devices):
            yield check.failed("NOK, and no link on any NPU", "OK", _NO_LINKS)
        else:
            yield check.not_applicable("the NPUs are joined by PCIe only") if rows else unread(check, topology_problem)
        return
    if topology_problem:
        yield unread(check, topology_problem)
    yield from _judge_chips(check, gpu, links, peers)


def _links(reading: Hccs) -> int:
    return sum(map(bool, reading.lanes))


def _judge_chips(check: Check, gpu: AscendFacts, links: dict[str, int], peers: dict[str, int]) -> Iterator[Finding]:
    usual_links = max(usual_or_greatest(links.values()) or 0, 1)
    usual_peers = usual_or_greatest(peers.values()) or 0
    # In a mesh, an NPU that is cut off takes one link from each of the others. That is its fault, not theirs.
    cut_off = list(links.values()).count(0) if gpu.generation == "910B" else 0
    for chip in gpu.devices:
        reading, count = chip.hccs, peers.get(chip.name, usual_peers)
        if count < usual_peers:
            yield check.failed(f"direct links to {count} NPUs", usual_peers, _RESEAT, component=chip.name)
        elif reading is None:
            yield unread(check, problem_with(f"hccs {chip.name}", gpu.problems), chip.name)
        else:
            is_wide = set(reading.lanes) <= {0, _LANES}
            is_echo = is_wide and links[chip.name] > 0 and 0 < reading.lanes.count(0) <= cut_off
            is_whole = reading.is_healthy and is_wide and links[chip.name] >= usual_links
            observed = f"{'OK' if reading.is_healthy else 'NOK'}, lanes {' '.join(map(str, reading.lanes))}"
            if is_whole or not is_echo:
                yield check.required(is_whole, observed, f"OK, {_LANES} lanes a link", _RESEAT, component=chip.name)
