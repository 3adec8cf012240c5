"""What is different on a node than in an earlier run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

from .._model.hardware import parts
from .._model.history import History
from .._model.run import Change, Node, Run
from .._vendors.registry import vendor_of
from .parts import memory_counters, port_errors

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
        yield from changed_parts(earlier, node)
        yield from changed_settings(earlier, node)
        yield from _speeds(earlier, node)


def _changed(what: str, component: str | None, before: object, after: object) -> Iterator[Change]:
    if before != after:
        yield Change(what, component, before, after)


def changed_parts(earlier: Node, node: Node) -> Iterator[Change]:
    """Compare the parts by slot, since names shift when one is missing."""
    drives = earlier.facts.host.drives, node.facts.host.drives
    knows_drives = all(some is not None and all(it.pci_address for it in some) for some in drives)
    known = ([it for it in parts(n.facts) if knows_drives or it["kind"] != "drive"] for n in (earlier, node))
    then, now = ({(it["kind"], it["pci_address"] or it["name"]): it for it in some} for some in known)
    for slot, part in {**then, **now}.items():
        if slot in then and slot in now:
            for key, what in _PART_VALUES.items():
                yield from _changed(what, part["name"], then[slot][key], part[key])
        else:
            present = f"serial number {part['serial']}"
            yield Change(part["kind"], part["name"], *((present, "absent") if slot in then else ("absent", present)))
    modules_then, modules_now = (it.facts.host.memory_modules for it in (earlier, node))
    for name in {**modules_then, **modules_now} if modules_then and modules_now else ():
        sizes = (f"{it[name]} MiB" if name in it else "absent" for it in (modules_then, modules_now))
        yield from _changed("memory module", name, *sizes)


def changed_settings(earlier: Node, node: Node) -> Iterator[Change]:
    """And versions. What could not be read in one of the two runs has not changed."""
    then, now = _settings(earlier), _settings(node)
    for (what, component), value in now.items():
        if value is not None and then.get((what, component)) is not None:
            yield from _changed(what, component, then[what, component], value)


def grown_counters(earlier: Node, node: Node) -> Iterator[Change]:
    """A part is compared with itself. A count that was wiped, as by a reboot, has not grown."""
    then, now = _counters(earlier), _counters(node)
    is_same_boot = earlier.facts.host.boot_id == node.facts.host.boot_id
    for (what, component, identity), count in now.items():
        # The kernel's log has no line for an error that has not happened yet.
        before = then.get((what, component, identity), count if identity else 0) if identity or is_same_boot else 0
        if count > before:
            yield Change(what, component, before, count)


def _settings(node: Node) -> dict[tuple[str, str | None], object]:
    facts = node.facts
    of_host = {
        **_versions(node),
        "boot options": " ".join(facts.host.kernel_options) or "none",
        "NUMA balancing": facts.host.numa_balancing,
        "CPU governor": ", ".join(sorted({it.governor for it in facts.cpu.policies if it.governor})) or None,
        "CPU frequency limit in MHz": min((it.limit_mhz for it in facts.cpu.policies if it.limit_mhz), default=None),
    }
    settings: dict[tuple[str, str | None], object] = {(what, None): value for what, value in of_host.items()}
    settings.update({("MTU", it.name): it.mtu for it in facts.network.interfaces if it.pci_address or it.bond_members})
    for device in facts.gpu.devices:
        settings.update({(what, device.name): it for what, it in vendor_of(node).device_settings(device).items()})
    return settings


def _counters(node: Node) -> dict[tuple[str, str | None, str | None], int]:
    """By what is counted, the part's name, and its identity if the count is its own and not the kernel's."""
    facts, rails = node.facts, {rail.name for rail in node.networks.rails}
    counters: dict[tuple[str, str | None, str | None], int] = {
        (f"{it.kind.replace('_', ' ')} errors", it.part, None): it.count for it in facts.errors.counts
    }
    if facts.host.corrected_memory_errors is not None:
        counters["corrected memory errors", None, "host"] = facts.host.corrected_memory_errors
    for port in (it for it in facts.rdma.ports if it.name in rails):
        counters.update({(what, port.name, port.guid or port.name): it for what, it in port_errors(port).items()})
    link_errors = vendor_of(node).link_errors(facts) if node.has_accelerator else {}
    for device in facts.gpu.devices:
        own = memory_counters(node, device)
        own.update({"link errors": link_errors[device.name]} if device.name in link_errors else {})
        counters.update({(what, device.name, device.uuid or device.serial or device.name): own[what] for what in own})
    return counters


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
