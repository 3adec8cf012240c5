"""Carries out a firewall change, and takes it back if it fails or if the controller cannot come back."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Iterator, Sequence

from ..._base import jobs
from ..._base.errors import SettingError
from ..._base.host import Host
from ..._base.paths import RECORD, RUN_DIR
from ..._guard.guard import Guard
from .. import record
from . import boot_files, firewalld, plans, roster_file, services
from .addresses import EVERYBODY, NOBODY, Addresses, summary
from .layer import SETTING, FirewallChange
from .survey import Survey, survey

_JOB = "firewall"
_CONFIRMED = f"{jobs.JOBS_FOLDER}/{_JOB}/scratch/confirmed"
_POLL_S = 0.1
# Every command has its own deadline. This one only has to outlast firewalld adding thousands of rules.
_LONGEST_CHANGE_S = 3 * 3600


@dataclass
class FirewallGoal:
    planners: Sequence[plans.Planner]
    admitted: Addresses = NOBODY  # who must get in afterwards
    is_restore: bool = False


def trust_peers(peers: Addresses, prune: bool, former: Addresses = NOBODY, roster: str | None = None) -> FirewallGoal:
    return FirewallGoal([functools.partial(plans.trust, peers=peers, prune=prune, former=former, roster=roster)], peers)


DISABLE = FirewallGoal([plans.stop_services, plans.open_to_all], EVERYBODY)
RESTORE = FirewallGoal([plans.remove_peers, plans.restart_services], is_restore=True)


@dataclass
class FirewallOutcome:
    changes: list[tuple[str, str, str]] = field(default_factory=list)  # the subject, before and after
    confirm_within_s: int = 0  # set while the change awaits `confirm`

    def as_result(self) -> dict[str, Any]:
        return {
            "changed": bool(self.changes),
            "changes": [f"{subject}: {before} -> {after}" for subject, before, after in self.changes],
            "diff": {
                "before": "".join(f"{subject}: {before}\n" for subject, before, _after in self.changes),
                "after": "".join(f"{subject}: {after}\n" for subject, _before, after in self.changes),
            },
            "confirm_within_s": self.confirm_within_s,
        }


def carry_out(guard: Guard, goal: FirewallGoal, check_mode: bool, confirm_within_s: int) -> FirewallOutcome:
    """Reach the goal. With `confirm_within_s` a detached job does so, and undoes it unless `confirm` comes in time."""
    host = guard.host
    if not host.is_privileged:
        raise SettingError("reading the firewall needs root; use become")
    if not check_mode:
        _collect(host)  # An earlier run may have been killed before it could confirm.
    if goal.is_restore and SETTING not in record.load(host).settings:
        return FirewallOutcome()
    found = _survey(host)
    changes = [change for planner in goal.planners for change in planner(found)]
    for change in changes:
        if change.refusal:
            raise SettingError(change.refusal)
    planned = _described(changes)
    forgetting = [(RECORD, f"has {SETTING}", f"has no {SETTING}")] if goal.is_restore else []
    if check_mode or not (planned or forgetting):
        return FirewallOutcome(planned + forgetting)
    transaction = _Transaction(host, goal)
    with guard.changing():
        if planned and confirm_within_s:
            return FirewallOutcome(_detach(transaction, found, confirm_within_s) + forgetting, confirm_within_s)
        transaction.make(found)
        transaction.finish()
    return FirewallOutcome(_described(transaction.made) + forgetting)


def restore(guard: Guard, check_mode: bool, confirm_within_s: int) -> dict[str, Any]:
    """Undo our changes. Rules that the record has lost are found by their mark, and first put back into it."""
    host, doubts = guard.host, []
    if host.is_privileged:
        entry, listed = record.recorded_settings(host).get(SETTING), firewalld.listed_rules(host)
        if entry is None:
            found = _survey(host, listed)
            marked, doubts = plans.remove_peers(found), list(_doubts(found))
            if check_mode:
                return {**FirewallOutcome(_described(marked)).as_result(), "unknown": doubts}
            is_incomplete = bool(marked or listed)
        else:
            is_incomplete = not listed.keys() <= entry.original.keys()
        if is_incomplete and not check_mode:
            with guard.changing():
                record.remember(host, SETTING, listed)
    outcome = carry_out(guard, RESTORE, check_mode, confirm_within_s)
    return {**outcome.as_result(), "unknown": doubts}


def _doubts(found: Survey) -> Iterator[str]:
    """What stays as it is, because only the lost record could tell whether we changed it."""
    if services.FIREWALLD in found.services and not found.recorded:
        yield "rich rules of ours in firewalld, if any, stay, since they cannot be told from the site's"
    for name, state in found.services.items():
        if not state.running:
            yield f"{name} stays off, since it is not known whether it was on"


def confirm(host: Host) -> None:
    """Keep the change that is waiting. Raises SettingError if it has been undone."""
    with contextlib.suppress(FileNotFoundError):  # The job has ended, and says how.
        host.write_file(_CONFIRMED, "", 0o600)
    outcome = _collect(host)
    result, why = outcome.result or {}, outcome.reason or "it has not ended"
    if "confirmed" not in result:
        raise SettingError(result.get("error") or f"the change could not be confirmed: {why}")


@dataclass
class _Transaction:
    host: Host
    goal: FirewallGoal
    made: list[FirewallChange] = field(default_factory=list)

    def make(self, found: Survey) -> None:
        try:
            for planner in self.goal.planners:
                changes = planner(found)
                if changes:
                    self._make_all(changes)
                    found = _survey(self.host)
            self._read_back(found)
        except Exception as error:  # Whatever it is, half a change must not stay.
            raise SettingError(f"{error}; {self.undo()}") from error

    def undo(self) -> str:
        """Take back what was made, and say how that went, for the operator."""
        failures = []
        for change in reversed(self.made):
            try:
                change.undo()
            except (SettingError, OSError) as error:
                failures.append(f"{change.subject}: {error}")
        if failures:
            return f"undoing the change failed too, so look at the node's firewall ({'; '.join(failures)})"
        return "the node undid the change" if self.made else "nothing was changed"

    def finish(self) -> None:
        if self.goal.is_restore:
            recorded = record.originals(self.host, SETTING)
            if firewalld.has_entries(recorded) and self.host.which("firewall-cmd"):
                firewalld.permanent_configuration(self.host, recorded).remove_needless_files()
            for path in (*boot_files.ALL, boot_files.UFW_CONFIG, roster_file.PATH):
                self.host.remove_drafts(path)
            record.forget(self.host, SETTING)

    def _make_all(self, changes: list[FirewallChange]) -> None:
        if not self.goal.is_restore:
            record.remember(self.host, SETTING, {key: value for one in changes for key, value in one.original.items()})
        for change in changes:
            self.made.append(change)
            change.make()

    def _read_back(self, found: Survey) -> None:
        for layer in found.layers:
            if self.goal.admitted & layer.blocked:
                raise SettingError(f"{layer.name} still turns away {summary(self.goal.admitted & layer.blocked)}")
        left = [change for planner in self.goal.planners for change in planner(found)]
        if left:
            raise SettingError(f"the change had no effect: {left[0].subject} is still '{left[0].before}'")


def _detach(transaction: _Transaction, found: Survey, confirm_within_s: int) -> list[tuple[str, str, str]]:
    work = functools.partial(_make_and_await_confirmation, transaction, found, confirm_within_s)
    try:
        outcome = jobs.start(transaction.host, _JOB, work, _LONGEST_CHANGE_S, _LONGEST_CHANGE_S)
    except jobs.JobError as error:
        raise SettingError(f"nothing was changed, since it could not have been undone: {error}") from error
    if outcome.state == jobs.RUNNING and outcome.result:
        return [(subject, before, after) for subject, before, after in outcome.result["changes"]]
    outcome = _collect(transaction.host)
    raise SettingError((outcome.result or {}).get("error") or outcome.reason)


def _make_and_await_confirmation(
    transaction: _Transaction, found: Survey, confirm_within_s: int, job: jobs.Job
) -> dict[str, Any]:
    # logind may end the job with its SSH session, which is just what a bad rule cuts. The undo has to finish first.
    settled = threading.Event()
    job.on_exit(lambda _host: settled.wait())
    try:
        transaction.make(found)
        doubt = _await_confirmation(job, _described(transaction.made), confirm_within_s)
        if doubt:
            return {"error": f"{doubt}; {transaction.undo()}"}
        transaction.finish()
        return {"confirmed": True}
    except SettingError as error:
        return {"error": str(error)}
    finally:
        settled.set()


def _await_confirmation(job: jobs.Job, changes: list[tuple[str, str, str]], within_s: int) -> str | None:
    """Why the change cannot be kept, or None."""
    try:
        job.announce({"changes": changes})
    except OSError as error:
        return f"cannot write to {jobs.JOBS_FOLDER}: {error.strerror}"
    deadline = time.monotonic() + within_s
    while not job.host.exists(_CONFIRMED):
        if time.monotonic() > deadline:
            return f"the controller could not log in again within {within_s} s"
        if not job.sleep(_POLL_S):
            return "the process that awaited the controller was stopped, as by logind's KillUserProcesses"
    return None


def _collect(host: Host) -> jobs.JobOutcome:
    outcome = jobs.collect(host, _JOB, _LONGEST_CHANGE_S)
    host.remove_empty_dir(jobs.JOBS_FOLDER)
    host.remove_empty_dir(RUN_DIR)
    return outcome


def _survey(host: Host, recorded: dict[str, Any] | None = None) -> Survey:
    found = survey(host, record.originals(host, SETTING) if recorded is None else recorded)
    if found.problems:
        raise SettingError(f"the firewall cannot be read: {found.problems[0].reason}")
    return found


def _described(changes: Sequence[FirewallChange]) -> list[tuple[str, str, str]]:
    return [(change.subject, change.before, change.after) for change in changes]
