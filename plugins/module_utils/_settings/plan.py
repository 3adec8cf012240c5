"""What a setting is and what it should be. Nodes and the controller work this out with the same functions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping

_MOST_NAMED = 8


@dataclass
class Plan:
    """Values by target: a GPU, a CPU policy, a bridge. A target without a wanted value is left alone."""

    current: dict[str, str] = field(default_factory=dict)
    wanted: dict[str, str] = field(default_factory=dict)
    note: str = ""  # why nothing is wanted

    @property
    def changes(self) -> dict[str, str]:
        return {target: value for target, value in self.wanted.items() if self.current.get(target) != value}

    def describe_changes(self) -> list[str]:
        return describe({target: f"{self.current.get(target)} -> {value}" for target, value in self.changes.items()})


def targets_by_value(values: Mapping[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for target in sorted(values, key=lambda name: (len(name), name)):
        groups.setdefault(values[target], []).append(target)
    return groups


def name_targets(targets: list[str]) -> str:
    if len(targets) > _MOST_NAMED:
        return f"{targets[0]} ... {targets[-1]} ({len(targets)})"
    return ", ".join(targets)


def describe(values: Mapping[str, str]) -> list[str]:
    """One line for each distinct value, so that 224 CPUs do not take 224 lines."""
    return [f"{name_targets(targets)}: {value}" for value, targets in targets_by_value(values).items()]
