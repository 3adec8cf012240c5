"""The reason that a drain gives, such as `readiness: gpu.xid (GPU3), rdma.port_state (mlx5_3)`.

It is also the mark by which a later run knows the drain as ours, and what the node has to pass.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

_PREFIX = "readiness: "
_MOST_PARTS = 4
_LONGEST_PART = 40
_ENTRY = re.compile(r"([a-z]+\.[\w.-]+)(?: \(([^(),]*)\))?", re.ASCII)


def written(parts_by_check: Mapping[str, Sequence[str]]) -> str:
    """A part's name comes from the node, so only plain characters of it are kept."""
    entries = []
    for check, parts in sorted(parts_by_check.items()):
        names = [re.sub(r"[^\w.:/#-]+", "_", part, flags=re.ASCII)[:_LONGEST_PART] for part in parts]
        shown = " ".join([*names[:_MOST_PARTS], *["..."] * (len(names) > _MOST_PARTS)])
        entries.append(spelled(check) + (f" ({shown})" if shown else ""))
    return _PREFIX + ", ".join(entries)


def spelled(check: str) -> str:
    """As a reason has it. The name of a site's own check may hold anything."""
    return re.sub(r"[^\w.-]+", "_", check, flags=re.ASCII)


def read(reason: str | None) -> dict[str, list[str]] | None:
    """The parts by check, or None if somebody else has written or added to the reason."""
    if not (reason and reason.startswith(_PREFIX)):
        return None
    entries = [_ENTRY.fullmatch(entry) for entry in reason.removeprefix(_PREFIX).split(", ")]
    return {it[1]: (it[2] or "").split() for it in entries if it} if all(entries) else None
