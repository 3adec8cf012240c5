"""Why a fact could not be read. Checks turn these into `unknown`, never into a pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Sequence, TypeVar

from .process import CommandResult
from .text import ParseError

UNREADABLE = "unreadable"

Parsed = TypeVar("Parsed")


@dataclass
class Problem:
    subject: str  # the fact that is missing because of it
    kind: str  # a `CommandResult.problem`, or UNREADABLE
    source: str
    reason: str


def parse_result(
    result: CommandResult, parse: Callable[[str], Parsed], subject: str, problems: list[Problem]
) -> Parsed | None:
    """Parse a command's output, or add to `problems` why that was not possible."""
    if result.problem:
        problems.append(Problem(subject, result.problem, result.command, result.reason))
        return None
    try:
        return parse(result.stdout)
    except ParseError as error:
        problems.append(Problem(subject, UNREADABLE, result.command, str(error)))
        return None


def problem_with(subject: str, problems: Sequence[Problem]) -> Problem | None:
    return next((problem for problem in problems if problem.subject == subject), None)
