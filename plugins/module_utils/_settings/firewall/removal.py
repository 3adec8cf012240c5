"""Restores the firewall, whether or not the record still lists our rules."""

from __future__ import annotations

from typing import Any, Iterator

from ..._base.errors import SettingError
from ..._guard.guard import Guard
from .. import leftovers, record
from . import plans, services, transaction, unrecorded
from .layer import SETTING
from .survey import Survey, survey


def restore(guard: Guard, check_mode: bool, confirm_within_s: int) -> dict[str, Any]:
    """What is found by its mark goes back into the record, and then takes the usual way out, watchdog and all."""
    host, doubts = guard.host, []
    if host.is_privileged:
        entry, listed = leftovers.recorded_settings(host).get(SETTING), unrecorded.listed_rules(host)
        if entry is None:
            found = survey(host, listed)
            if found.problems:
                raise SettingError(f"the firewall cannot be read: {found.problems[0].reason}")
            marked, doubts = plans.remove_peers(found), list(_doubts(found))
            if check_mode:
                planned = [(change.subject, change.before, change.after) for change in marked]
                return {**transaction.FirewallOutcome(planned).as_result(), "unknown": doubts}
            is_incomplete = bool(marked or listed)
        else:
            is_incomplete = not listed.keys() <= entry.original.keys()
        if is_incomplete and not check_mode:
            with guard.changing():
                record.remember(host, SETTING, listed)
    outcome = transaction.carry_out(guard, transaction.RESTORE, check_mode, confirm_within_s)
    return {**outcome.as_result(), "unknown": doubts}


def _doubts(found: Survey) -> Iterator[str]:
    """What only a record could tell."""
    if services.FIREWALLD in found.services and not found.recorded:
        yield "rich rules of ours in firewalld, if any, stay, since they cannot be told from the site's"
    for name, state in found.services.items():
        if not state.running:
            yield f"{name} stays off, since it is not known whether it was on"
