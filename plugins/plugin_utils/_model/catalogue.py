"""Everything that the phases declare: checks, their rules, and settings. `_play/catalogue.py` lists the files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

from .calls import Call
from .finding import Check
from .rules import Rule
from .run import Change, Node, Run


class DeclaredSetting(ABC):
    """The controller's half of a setting."""

    def __init__(self, name: str, boot_order: int, rule: Rule) -> None:
        self.name = name  # of its module and its tag
        self.boot_order = boot_order  # settings are restored from the highest number down
        self.rule = rule
        self.call: Call[dict[str, Any]] = Call(name, dict)

    @abstractmethod
    def changes(self, run: Run) -> Iterable[tuple[Node, Change]]:
        """What the facts show is still to do."""

    @abstractmethod
    def apply(self, run: Run, nodes: Sequence[Node]) -> None:
        """Send the calls that make those changes."""

    @abstractmethod
    def restore(self, run: Run, node: Node) -> None:
        """Send the call that undoes them."""


class Catalogue:
    def __init__(self, files: Iterable[ModuleType], read_history: Callable[[Run], None]) -> None:
        declared = [it for file in files for it in vars(file).values()]
        settings = {it for it in declared if isinstance(it, DeclaredSetting)}
        self.settings = sorted(settings, key=lambda setting: setting.boot_order)
        rules = [*(it for it in declared if isinstance(it, Rule)), *(setting.rule for setting in self.settings)]
        self.rules = list(dict.fromkeys(rules))
        self.checks: dict[str, Check] = {}
        for check in (*(it for it in declared if isinstance(it, Check)), *(it for r in rules for it in r.checks)):
            if self.checks.setdefault(check.id, check) != check:
                raise ValueError(f"two checks are named {check.id}")
        self.waivable = {check.id: check.waivable for check in self.checks.values()}
        self.read_history = read_history  # called when facts have come, since they tell which reports apply
