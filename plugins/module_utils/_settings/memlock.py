"""Unlimited locked memory for logins, and for slurmd from its next start. It consists of files only."""

from __future__ import annotations

from typing import Mapping

from .._base import paths
from .._base.host import Host
from .._base.paths import LIMITS_FILE
from .._probes import memlock
from . import boot
from .plan import Plan
from .setting import Action, Setting

UNLIMITED = "unlimited"
SLURMD_TARGET = "slurmd at its next start"


def describe_limit(kib: int | None) -> str:
    if kib is None:
        return "the system's default"
    return UNLIMITED if kib == memlock.UNLIMITED else f"{kib} KiB"


def plan(facts: memlock.MemlockFacts, has_slurmd_drop_in: bool) -> Plan:
    current = {"soft limit": describe_limit(facts.login_soft_kib), "hard limit": describe_limit(facts.login_hard_kib)}
    slurmd_kib = facts.daemons_kib.get("slurmd", memlock.UNLIMITED)
    if has_slurmd_drop_in or slurmd_kib != memlock.UNLIMITED:
        current[SLURMD_TARGET] = UNLIMITED if has_slurmd_drop_in else describe_limit(slurmd_kib)
    return Plan(current, dict.fromkeys(current, UNLIMITED))


class Memlock(Setting):
    name = "memlock"
    boot_order = 30
    ineffective_hint = f"A file that sorts after {LIMITS_FILE} sets a limit."

    def survey(self, host: Host) -> Plan:
        return plan(memlock.read_limits(host), host.exists(paths.SLURMD_DROP_IN))

    def actions(self, host: Host, values: Mapping[str, str]) -> list[Action]:
        return []

    def files(self, host: Host) -> dict[str, str]:
        # On Debian and Ubuntu, `*` does not include root.
        files = {LIMITS_FILE: f"{boot.HEADER}\n* - memlock unlimited\nroot - memlock unlimited\n"}
        if SLURMD_TARGET in self.survey(host).wanted:
            files[paths.SLURMD_DROP_IN] = f"{boot.HEADER}\n[Service]\nLimitMEMLOCK=infinity\n"
        return files
