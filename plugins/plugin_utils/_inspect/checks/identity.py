"""Whether two names in the inventory lead to one machine.

No one value proves it: boards share placeholder serial numbers, clones share a host name, containers share a boot id,
and accelerators move between machines. So each mark joins several.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from ..._base.node_ranges import compress
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import rule_for
from ..._model.run import Node, Run

UNIQUE = Check(
    "node.unique",
    title="Each name is a machine of its own",
    reads="the boot id, the host name and the accelerators' ids",
    rule="Fails every name of a machine that is listed more than once. Such a machine is neither changed nor loaded.",
    waivable=False,
    scope="run",
)
_REMEDY = Remedy(
    "configure",
    "list the machine under one name, or correct the address of the others, then run again. "
    "If it was renamed, give a merge today's inventory.",
)


@rule_for(UNIQUE)
def _unique(run: Run) -> Iterator[tuple[Node, Finding]]:
    marks = {node: list(_marks(node)) for node in run.accelerator_nodes}
    bearers: dict[Hashable, list[Node]] = {}
    for node, own in marks.items():
        for mark in own:
            bearers.setdefault(mark, []).append(node)
    for node, own in marks.items():
        twins = [other.name for other in set().union(*(bearers[mark] for mark in own)) if _is_twin(node, other)]
        observed = f"the same machine as {compress(sorted(twins))}" if twins else "one name"
        yield node, UNIQUE.required(not twins, observed, "one name", _REMEDY)


def _marks(node: Node) -> Iterator[Hashable]:
    host, devices = node.facts.host, node.facts.gpu.devices
    parts = tuple((device.pci_address, device.uuid or device.serial) for device in devices)
    if host.boot_id:
        yield "one boot", host.boot_id, host.hostname, parts
    if host.boot_id and node.contact:
        # Two containers that were given the same accelerator. Only now: earlier, it may have had another name.
        yield from (("one accelerator", host.boot_id, device.uuid) for device in devices if device.uuid)
    if any(identifier for _address, identifier in parts):
        yield "across a reboot", host.hostname, _own_address(node), parts


def _is_twin(node: Node, other: Node) -> bool:
    """Whether a node with a mark in common is the same machine. Two kernels that both answer now are not."""
    are_both_up = node.contact and other.contact and node.facts.host.boot_id != other.facts.host.boot_id
    return other is not node and not are_both_up


def _own_address(node: Node) -> str | None:
    """Not the management address, which depends on the address by which a name is reached."""
    network = node.facts.network
    ways_out = {route.interface for route in network.routes if route.destination == "default"}
    return next((it.addresses[0] for it in network.interfaces if it.name in ways_out and it.addresses), None)
