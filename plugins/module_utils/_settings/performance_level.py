"""The performance level of every DCU, as a setting."""

from __future__ import annotations

from typing import Mapping, Sequence

from .._base.errors import SettingError
from .._base.host import Host
from .._vendors.base import DeviceError
from .._vendors.dcu.probe import read_cards, smi_command
from .._vendors.dcu.rocm_smi import Dcu
from . import boot
from .plan import Plan
from .setting import Action, Command, Setting

LEVELS = ("auto", "high")


def plan(cards: Sequence[Dcu], level: str) -> Plan:
    current = {card.name: card.performance_level for card in cards if card.performance_level}
    return Plan(current, dict.fromkeys(current, level), "" if current else "no card reports a performance level")


class PerformanceLevel(Setting):
    name = "dcu_performance_level"
    boot_order = 45

    def __init__(self, level: str) -> None:
        self.level = level

    def survey(self, host: Host) -> Plan:
        try:
            return plan(read_cards(host), self.level)
        except DeviceError as error:
            raise SettingError(str(error)) from error

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        return [
            Command(smi_command(host, "-d", card[len("DCU") :], "--setperflevel", level))
            for card, level in values.items()
        ]

    def boot_preamble(self, host: Host) -> list[str]:
        return boot.wait_for_driver(host, smi_command(host))
