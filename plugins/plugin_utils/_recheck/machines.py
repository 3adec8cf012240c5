"""Whether a stored result is of the machine that has that name now."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .._model import hardware
from .._model.run import Node

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Machine:
    models: frozenset[str]
    accelerators: frozenset[str]  # serial numbers
    adapters: frozenset[str]

    @classmethod
    def of(cls, parts: Iterable[Record]) -> Machine:
        def values(kind: str, key: str) -> frozenset[str]:
            return frozenset(part[key] for part in parts if part["kind"] == kind and part[key])

        return cls(
            frozenset(map(_chip, values("accelerator", "model"))),
            values("accelerator", "serial"),
            values("adapter", "serial"),
        )

    def is_other_model(self, other: Machine) -> bool:
        return _differ(self.models, other.models)

    def is_other(self, other: Machine) -> bool:
        """A machine that has kept one accelerator or adapter is the same, and so may have kept its faults."""
        has_other_parts = _differ(self.accelerators, other.accelerators) and self.adapters.isdisjoint(other.adapters)
        return has_other_parts or self.is_other_model(other)

    def is_mostly(self, other: Machine) -> bool:
        return not self.is_other_model(other) and 2 * len(self.accelerators & other.accelerators) > len(
            self.accelerators
        )


def _chip(model: str) -> str:
    """Drivers word the rest of a model's name differently: H100, of NVIDIA H100 80GB HBM3."""
    found = re.search(r"(?:\b[a-z]{1,2})?\d[a-z\d]*", model.lower())
    return found[0] if found else model


def _differ(some: frozenset[str], others: frozenset[str]) -> bool:
    return bool(some and others) and some.isdisjoint(others)


def machine_in(record: Record) -> Machine:
    return Machine.of(record.get("parts", ()))


def machine_of(node: Node) -> Machine:
    return Machine.of(hardware.parts(node.facts) if node.inspected else ())


def is_other_cluster(records: Mapping[str, Record], machines: Mapping[str, Machine]) -> bool | None:
    """By the nodes that were inspected now, or None if they cannot tell: a few may simply have been exchanged."""
    pairs = [(machines[name], machine_in(records[name])) for name in machines if name in records]
    pairs = [(now, then) for now, then in pairs if now.accelerators and then.accelerators]
    if not all(now.is_other(then) for now, then in pairs):
        return False
    are_most = len(pairs) > 1 and 2 * len(pairs) > len(records)
    return True if are_most or any(now.is_other_model(then) for now, then in pairs) else None


def former_names(records: Mapping[str, Record], machines: Mapping[str, Machine]) -> dict[str, str]:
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
