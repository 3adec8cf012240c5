"""The reason that a drain gives, such as `readiness: gpu.xid (GPU3), rdma.port_state (mlx5_3), since 2027-...`.

It is also the mark by which a later run knows the drain as ours, and what the node has to pass.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

UNDER_LOAD = "under-load"  # among the parts, for a failure that only a load can clear
_PREFIX = "readiness: "
_MOST_PARTS = 4
_LONGEST_PART = 40
_ENTRY = re.compile(r"([a-z]+\.[\w.-]+)(?: \(([^(),]*)\))?", re.ASCII)
_SINCE = re.compile(r", since (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)$")


class DrainMark(NamedTuple):
    parts: dict[str, list[str]]  # by check
    since: str  # when the last of those failures was found; empty in a reason that was pasted


def written(parts_by_check: Mapping[str, Sequence[str]], since: str = "") -> str:
    """A part's name comes from the node, so only plain characters of it are kept."""
    entries = []
    for check, parts in sorted(parts_by_check.items()):
        names = [re.sub(r"[^\w.:/#-]+", "_", it, flags=re.ASCII)[:_LONGEST_PART] for it in parts if it != UNDER_LOAD]
        more = ["..."] * (len(names) > _MOST_PARTS) + [UNDER_LOAD] * (UNDER_LOAD in parts)
        shown = " ".join([*names[:_MOST_PARTS], *more])
        entries.append(spelled(check) + (f" ({shown})" if shown else ""))
    return _PREFIX + ", ".join(entries + [f"since {since}"] * bool(since))


def spelled(check: str) -> str:
    """As a reason has it. The name of a site's own check may hold anything."""
    return re.sub(r"[^\w.-]+", "_", check, flags=re.ASCII)


def read(reason: str | None) -> DrainMark | None:
    """None if somebody else has written or added to the reason."""
    if not (reason and reason.startswith(_PREFIX)):
        return None
    since = _SINCE.search(reason)
    entries = [_ENTRY.fullmatch(entry) for entry in _SINCE.sub("", reason).removeprefix(_PREFIX).split(", ")]
    parts = {it[1]: (it[2] or "").split() for it in entries if it}
    return DrainMark(parts, since[1] if since else "") if all(entries) else None
