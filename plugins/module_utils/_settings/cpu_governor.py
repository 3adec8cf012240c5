"""The frequency governor of every CPU, through sysfs."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from .._base import paths
from .._base.errors import SettingError
from .._base.host import Host
from .._probes import cpu
from .._probes.governor_rivals import ONDEMAND
from .._probes.processes import is_enabled
from . import boot
from .plan import Plan
from .setting import Action, Setting, WriteAttribute

PERFORMANCE = "performance"
_VALUE = re.compile(r"(\w+)(?: \((\w+)\))?")


def plan(policies: Sequence[cpu.PolicyGroup]) -> Plan:
    result = Plan(note="" if policies else "the kernel does not control CPU frequency here")
    for group in policies:
        # `performance` overrides the energy preference, so the preference is part of what a restore brings back.
        has_preference = group.energy_preference and group.governor != PERFORMANCE
        value = f"{group.governor} ({group.energy_preference})" if has_preference else str(group.governor)
        if group.governor:
            result.current.update(dict.fromkeys(group.names, value))
            result.wanted.update(dict.fromkeys(group.names, PERFORMANCE))
    return result


class CpuGovernor(Setting):
    name = "cpu_governor"
    boot_order = 20

    def survey(self, host: Host) -> Plan:
        return plan(cpu.read_policies(host))

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        actions: list[Action] = []
        for policy, value in values.items():
            folder = cpu.policy_folder(policy)
            match = _VALUE.fullmatch(value)
            if match is None:
                raise SettingError(f"{value!r} is not a governor")
            actions.append(WriteAttribute(f"{folder}/scaling_governor", match.group(1)))
            if match.group(2):
                actions.append(WriteAttribute(f"{folder}/energy_performance_preference", match.group(2)))
        return actions

    def files(self, host: Host) -> dict[str, str]:
        if not is_enabled(host, ONDEMAND):
            return {}
        # It acts at an unknown time after it has started, so no ordering could outlast it. It stands aside instead.
        script = boot.step_path(self.boot_order, self.name)
        return {paths.drop_in(ONDEMAND): f"{boot.HEADER}\n[Unit]\nConditionPathExists=!{script}\n"}
