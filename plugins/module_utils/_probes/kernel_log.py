"""The kernel's log since boot. The ring buffer can have wrapped, and the journal can be off, so both are read."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._base.host import Host
from .._base.problem import Problem, parse_result
from .._base.process import FAILED, MISSING
from .._base.text import ParseError, clean

SUBJECT = "kernel_log"

_STAMP = re.compile(r"^\[ *\d+\.\d+\]", re.MULTILINE)
_NO_JOURNAL = re.compile(r"No journal files|No such boot ID|No journal boot entry")


@dataclass
class KernelLog:
    texts: list[str] = field(default_factory=list)  # the journal's, then the ring buffer's; they overlap
    problem: Problem | None = None  # why a part of this boot may be missing
    is_whole: bool = True
    ring: str | None = None  # the only one of them that has more than warnings


def read(host: Host) -> KernelLog:
    ring, journal = host.run_all(
        [["dmesg"], ["journalctl", "-k", "-b", "-q", "-p", "warning", "-o", "short-monotonic"]]
    )
    problems: list[Problem] = []
    recent = parse_result(ring, _stamped, SUBJECT, problems)
    # Without root, or with the journal off, it is empty rather than refused.
    is_empty = journal.ok and not journal.stdout.strip()
    is_off = journal.problem == MISSING or (journal.problem == FAILED and _NO_JOURNAL.search(journal.stderr))
    kept = None if is_empty or is_off else parse_result(journal, _stamped, SUBJECT, problems)
    is_whole = kept is not None or "Linux version " in (recent or "")
    problem = problems[0] if problems and not is_whole else None
    return KernelLog([text for text in (kept, recent) if text], problem, is_whole, recent)


def _stamped(text: str) -> str:
    """The text, if it has a kernel log's time stamps. Any other text would pass as a log without errors."""
    text = clean(text)
    if not _STAMP.search(text):
        raise ParseError("the output is no kernel log" if text.strip() else "the kernel log is empty")
    return text
