"""What is different on a node since the baseline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

from .._model.hardware import parts
from .._model.history import History
from .._model.run import Change, Node, Run
from .._vendors.registry import vendor_of

_PART_VALUES: dict[Literal["serial", "model", "firmware_version", "name"], str] = {
    "serial": "serial number",
    "model": "model",
    "firmware_version": "firmware",
    "name": "name",
}
_NOISE = 0.05  # measured speeds that differ by less are the same


def since_baseline(run: Run, node: Node) -> Iterator[Change]:
    baseline = run.state(History).baseline
    if baseline is None:
        return
    yield from _changed("status", None, baseline.statuses.get(node.name, "not in the baseline"), run.status(node))
    earlier = baseline.nodes.get(node.name)
    if earlier and earlier.inspected and node.inspected:
        yield from _parts(earlier, node)
        then, now = _versions(earlier), _versions(node)
        yield from (change for name in now for change in _changed(name, None, then.get(name), now[name]))
        yield from _speeds(earlier, node)


def _changed(what: str, component: str | None, before: object, after: object) -> Iterator[Change]:
    if before != after:
        yield Change(what, component, before, after)


def _parts(earlier: Node, node: Node) -> Iterator[Change]:
    """Compare the parts by slot, since names shift when one is missing."""
    then, now = ({(it["kind"], it["pci_address"] or it["name"]): it for it in parts(n.facts)} for n in (earlier, node))
    for slot, part in {**then, **now}.items():
        if slot in then and slot in now:
            for key, what in _PART_VALUES.items():
                yield from _changed(what, part["name"], then[slot][key], part[key])
        else:
            present = f"serial number {part['serial']}"
            yield Change(part["kind"], part["name"], *((present, "absent") if slot in then else ("absent", present)))


def _versions(node: Node) -> Mapping[str, object]:
    facts = node.facts
    return {
        "boot id": facts.host.boot_id,
        "kernel": facts.host.kernel,
        "driver": facts.gpu.driver_version,
        "RDMA stack": facts.software.rdma_stack,
        **(vendor_of(node).compared_values(facts) if node.has_accelerator else {}),
    }


def _speeds(earlier: Node, node: Node) -> Iterator[Change]:
    rails_then = {(rail.pci_address, rail.port): rail for rail in earlier.networks.rails}
    then, now = earlier.measurements, node.measurements
    for rail in node.networks.rails:
        old = rails_then.get((rail.pci_address, rail.port))
        if old:
            yield from _changed("link rate in Gb/s", rail.name, old.rate_gbits_s or "down", rail.rate_gbits_s or "down")
        if old and old.name in then.rails and rail.name in now.rails:
            yield from _measured(
                "bandwidth in Gb/s", rail.name, then.rails[old.name].gbits_s, now.rails[rail.name].gbits_s
            )
    figures_then = {result.operation: result.busbw_gbytes_s for result in then.collectives}
    for result in now.collectives:
        before = figures_then.get(result.operation, result.busbw_gbytes_s)
        yield from _measured("bus bandwidth in GB/s", result.operation, before, result.busbw_gbytes_s)


def _measured(what: str, component: str, before: float | None, after: float | None) -> Iterator[Change]:
    if not (before and after and abs(after - before) < _NOISE * before):
        yield from _changed(what, component, before and round(before, 1), after and round(after, 1))
