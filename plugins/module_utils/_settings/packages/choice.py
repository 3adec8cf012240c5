"""Finds a request that only adds packages, trying older versions where the newest do not fit the node."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Iterator, Sequence

from ..._base.errors import SettingError
from .manager import PackageDatabase, PackageManager, PackagePlan, Request, UnresolvedError, names_of
from .parts import PERFTEST
from .rules import VerbsStack, objection_to_plan, verbs_library

_MOST_VERSIONS = 8


class RefusedError(SettingError):
    """The manager could install it, but not without harm."""


@dataclass
class PackageChoice:
    request: Request
    plan: PackagePlan


def choose(
    manager: PackageManager, database: PackageDatabase, stack: VerbsStack, names: Sequence[str]
) -> PackageChoice:
    """If nothing fits, raises what was wrong with the manager's own choice."""
    deadline = time.monotonic() + manager.timeout_s
    errors = []
    for request in _requests(manager, database, names):
        try:
            return PackageChoice(request, _acceptable_plan(manager, database, stack, request))
        except (RefusedError, UnresolvedError) as error:
            errors.append(error)
        if time.monotonic() > deadline:
            break
    raise errors[0]


def _acceptable_plan(
    manager: PackageManager, database: PackageDatabase, stack: VerbsStack, request: Request
) -> PackagePlan:
    plan = manager.plan(request)
    installed = {package.key for package in database.installed}
    plan.touches += [package.name for package in plan.adds if package.key in installed]
    objection = objection_to_plan(plan, stack)
    if objection:
        raise RefusedError(objection)
    skipped = sorted(request.keys() - set(names_of(plan.adds)))
    if skipped:
        raise UnresolvedError(f"{manager.tool} would leave out {', '.join(skipped)}")
    return plan


def _requests(manager: PackageManager, database: PackageDatabase, names: Sequence[str]) -> Iterator[Request]:
    newest: Request = dict.fromkeys(names)
    yield newest
    (perftest,) = manager.names[PERFTEST]
    library = verbs_library(database)
    siblings = [it for it in manager.siblings if not database.find(it) and (it in names or perftest in names)]
    matching = {it: library.version for it in siblings if library and library.version in manager.versions(it)}
    if perftest in names:
        for version in manager.versions(perftest)[:_MOST_VERSIONS]:
            yield {**newest, **matching, perftest: version}
    elif matching:
        yield {**newest, **matching}
