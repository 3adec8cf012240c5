"""Nodes against what was ordered, and against the rest of their pool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from ..._model import software
from ..._model.fabric_settings import site_settings
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import node_check, pool_check, usual_or_greatest, usual_value
from ..._model.run import Node
from ..._vendors.registry import vendor_of
from ..discovery.pools import usual_rail_count
from ..expectation import DECLARED_VALUES, declared_value, judge
from .rails import rail_ports

_RULE = "Warns on the nodes that differ from most of their pool. A tie blames nobody: it warns on all alike."


@node_check(
    "node.as_ordered",
    title="The node is what was ordered",
    reads="node_facts",
    rule="Fails if the model, a version or the CPU count is not the one in `readiness_expect`. "
    "A declared value is not also compared with the pool.",
)
def as_ordered(check: Check, node: Node) -> Iterator[Finding]:
    for key in DECLARED_VALUES:
        if declared_value(node, key) is not None:
            yield from judge(check, node, key)


def _undeclared(node: Node, key: str) -> str | None:
    return None if declared_value(node, key) is not None else ", ".join(map(str, DECLARED_VALUES[key](node))) or None


def _compare(
    check: Check, nodes: list[Node], values_of: Callable[[Node], dict[str, Any]], advice: str
) -> Iterator[tuple[Node, Finding]]:
    by_subject: dict[str, dict[Node, str]] = {}
    for node in nodes:
        for subject, value in values_of(node).items():
            if value is not None:
                by_subject.setdefault(subject, {})[node] = str(value)
    for subject, values in by_subject.items():
        counts, usual = Counter(values.values()), usual_value(values.values())
        split = "no majority: " + ", ".join(f"{_have(count)} {value}" for value, count in counts.most_common(4))
        for node, value in values.items() if len(values) > 1 else ():
            if value == usual:
                yield node, check.passed("as the pool", component=subject)
            elif usual is None:
                remedy = Remedy("configure", f"choose one. {advice.capitalize()}")
                yield node, check.warned(split, "one value in the pool", remedy, component=subject)
            else:
                these = "this one has" if counts[value] == 1 else f"these {counts[value]} have"
                observed = f"{_have(counts[usual])} {usual}, {these} {value}"
                yield node, check.warned(observed, usual, Remedy("configure", advice), component=subject)


def _have(count: int) -> str:
    return "1 node has" if count == 1 else f"{count} nodes have"


def _whole(nodes: list[Node]) -> list[Node]:
    """The nodes that have lost no part. One that has, has failed for that already, and would differ in every list."""
    rails, devices = usual_rail_count(nodes), usual_or_greatest(len(node.facts.gpu.devices) for node in nodes)
    return [node for node in nodes if len(node.networks.rails) >= rails and len(node.facts.gpu.devices) == devices]


@pool_check(
    "compare.versions",
    title="Software is the same across the pool",
    reads="node_facts, and what the benchmarks and frameworks loaded",
    rule=f"{_RULE} A library, MPI or network plugin counts only if a collective loads it.",
)
def versions(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    def values_of(node: Node) -> dict[str, Any]:
        facts, vendor = node.facts, vendor_of(node)
        unused = () if software.uses_host_libraries(node) else vendor.host_libraries
        return {
            "driver": _undeclared(node, "driver_version"),
            "kernel": _undeclared(node, "kernel_version"),
            "operating system": facts.host.os,
            "RDMA stack": None if facts.software.problems else facts.software.rdma_stack or "the distribution's",
            "loaded RDMA driver": facts.software.rdma_driver,
            "Docker": facts.software.docker and facts.software.docker.version,
            "Podman": facts.software.podman_version,
            **{subject: value for subject, value in vendor.compared_values(facts).items() if subject not in unused},
            **software.on_the_host(node, site_settings(node)),
            **software.seen_on(node),
        }

    return _compare(check, nodes, values_of, "install the same version on every node of the pool.")


@pool_check("compare.firmware", title="Firmware is the same across the pool", reads="node_facts", rule=_RULE)
def firmware(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    def values_of(node: Node) -> dict[str, Any]:
        return {f"BIOS of {node.facts.host.product or 'the server'}": node.facts.host.bios_version}

    advice = "flash the same firmware as on the rest of the pool."
    yield from _compare(check, nodes, values_of, advice)
    accelerators = [
        (node, device.name, device.model, device.firmware_version)
        for node in nodes
        for device in node.facts.gpu.devices
        if node.options.expect.accelerator_firmware_version is None
    ]
    adapters = [
        (node, port.name, port.board_id, port.firmware_version)
        for node in nodes
        for port in rail_ports(node)
        if node.options.expect.rail_firmware_version is None
    ]
    yield from _compare_devices(check, accelerators + adapters, Remedy("configure", advice))


def _compare_devices(
    check: Check, devices: list[tuple[Node, str, str | None, str | None]], remedy: Remedy
) -> Iterator[tuple[Node, Finding]]:
    """Each device against all of its own kind, so that the odd one is named."""
    by_kind: dict[str | None, Counter[str]] = {}
    for _node, _name, kind, version in devices:
        if version:
            by_kind.setdefault(kind, Counter())[version] += 1
    usual_by_kind = {kind: usual_value(counts.elements()) for kind, counts in by_kind.items()}
    for node, name, kind, version in devices:
        if version and version == usual_by_kind[kind]:
            yield node, check.passed("as the pool", component=name)
        elif version:
            observed = ", ".join(f"{count} with {it}" for it, count in by_kind[kind].most_common(3))
            expected = usual_by_kind[kind] or "one version in the pool"
            yield node, check.warned(f"{version} (the pool has {observed})", expected, remedy, component=name)


@pool_check("compare.names", title="Devices have the same names across the pool", reads="node_facts", rule=_RULE)
def names(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    def values_of(node: Node) -> dict[str, Any]:
        management = node.networks.management
        return {
            "rails": " ".join(rail.name for rail in node.networks.rails) or None,
            "management interface": management and management.interface,
        }

    advice = "rename the devices with udev rules, or use the settings that this run hands over for each node."
    return _compare(check, _whole(nodes), values_of, advice)


@pool_check("compare.topology", title="Hardware is laid out alike across the pool", reads="node_facts", rule=_RULE)
def topology(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    def values_of(node: Node) -> dict[str, Any]:
        facts, tree = node.facts, node.facts.pci.by_address()
        return {
            "accelerator model": _undeclared(node, "accelerator_model"),
            "CPU model": facts.cpu.model,
            "CPU count": _undeclared(node, "cpu_count"),
            "NUMA nodes": len(facts.cpu.numa_nodes) or None,
            "NUMA nodes of the accelerators": [tree[address].numa_node for address in facts.gpu.pci_addresses],
            "NUMA nodes of the rails": [rail.numa_node for rail in node.networks.rails],
        }

    return _compare(check, _whole(nodes), values_of, "make BIOS settings and card slots match the rest of the pool.")


@pool_check(
    "compare.kernel_settings", title="Kernel settings are the same across the pool", reads="/proc/cmdline", rule=_RULE
)
def kernel_settings(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    def values_of(node: Node) -> dict[str, Any]:
        return {
            "boot options": " ".join(node.facts.host.kernel_options) or "none",
            "NUMA balancing": node.facts.host.numa_balancing,
        }

    return _compare(check, nodes, values_of, "use the same setting on every node of the pool.")
