"""Whether a stored report is of this cluster, and a result of the machine that has that name now."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from .._base.node_ranges import compress
from .._model import hardware
from .._model.report_types import NodeRecord, PartKind, PartRecord
from .._model.run import Node
from .._store.json_file import UnusableReport


@dataclass(frozen=True)
class Machine:
    models: frozenset[str]
    accelerators: frozenset[str]  # serial numbers
    adapters: frozenset[str]

    @classmethod
    def of(cls, parts: Sequence[PartRecord]) -> Machine:
        def values(kind: PartKind, key: Literal["model", "serial"]) -> frozenset[str]:
            return frozenset(filter(None, (part[key] for part in parts if part["kind"] == kind)))

        return cls(
            frozenset(map(_chip, values("accelerator", "model"))),
            values("accelerator", "serial"),
            values("adapter", "serial"),
        )

    def is_other_model(self, other: Machine) -> bool:
        return _differ(self.models, other.models)

    def is_other(self, other: Machine) -> bool:
        """Whether it has another model, or no part in common. With one part kept, it may have kept its faults."""
        has_other_parts = _differ(self.accelerators, other.accelerators) and self.adapters.isdisjoint(other.adapters)
        return has_other_parts or self.is_other_model(other)

    def is_mostly(self, other: Machine) -> bool:
        return not self.is_other_model(other) and 2 * len(self.accelerators & other.accelerators) > len(
            self.accelerators
        )


def _chip(model: str) -> str:
    """The chip in a model's name, such as h100 in NVIDIA H100 80GB HBM3. Drivers word the rest differently."""
    found = re.search(r"(?:\b[a-z]{1,2})?\d[a-z\d]*", model.lower())
    return found[0] if found else model


def _differ(some: frozenset[str], others: frozenset[str]) -> bool:
    return bool(some and others) and some.isdisjoint(others)


def machine_in(record: NodeRecord) -> Machine:
    return Machine.of(record.get("parts", ()))


def machine_of(node: Node) -> Machine:
    return Machine.of(hardware.parts(node.facts) if node.inspected else ())


def is_other_cluster(records: Mapping[str, NodeRecord], machines: Mapping[str, Machine]) -> bool | None:
    """Judged by the hardware inspected now. None if that cannot tell, since a few nodes may have been exchanged."""
    pairs = [(machines[name], machine_in(records[name])) for name in machines if name in records]
    pairs = [(now, then) for now, then in pairs if now.accelerators and then.accelerators]
    if not all(now.is_other(then) for now, then in pairs):
        return False
    are_most = len(pairs) > 1 and 2 * len(pairs) > len(records)
    return True if are_most or any(now.is_other_model(then) for now, then in pairs) else None


def former_names(records: Mapping[str, NodeRecord], machines: Mapping[str, Machine]) -> dict[str, str]:
    """For each node that the records have under another name, that name."""
    stored = {name: machine_in(record) for name, record in records.items()}
    holders = {serial: name for name, machine in stored.items() for serial in machine.accelerators}
    return {
        name: former
        for name, machine in machines.items()
        if name not in stored or machine.is_other(stored[name])
        for former in {holders[serial] for serial in machine.accelerators if serial in holders}
        if machine.is_mostly(stored[former])
    }


# Some nodes may have been added, removed or moved since a report. Most of them may not.
def require_known_names(names: Collection[str], inventory: Container[str]) -> None:
    strangers = [name for name in names if name not in inventory]
    if 2 * len(strangers) >= len(names):
        raise UnusableReport(
            f"is of another cluster: the inventory does not have its nodes {compress(strangers) or 'at all'}"
        )


def require_same_addresses(addresses: Mapping[str, str | None], nodes: Iterable[Node]) -> None:
    now = {node.name: node.connection_address for node in nodes if node.name in addresses}
    moved = [name for name in now if addresses[name] != now[name]]
    if 2 * len(moved) > len(now):
        example = f"{addresses[moved[0]]} for {now[moved[0]]}"
        raise UnusableReport(f"is of another cluster: {compress(moved)} had other addresses, such as {example}")


def require_same_place(records: Mapping[str, NodeRecord], inventory: Mapping[str, Node]) -> None:
    known = {name: record for name, record in records.items() if name in inventory}
    require_same_addresses({name: record["address"] for name, record in known.items()}, inventory.values())
    simulated = (name for name, record in known.items() if not record["is_live"])
    live_now = [name for name in simulated if inventory[name].options.root == "/"]
    if live_now:
        raise UnusableReport(f"is of another cluster: in it, {compress(live_now)} were not live machines")
