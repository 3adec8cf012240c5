"""One count of bytes and nodes for all the workers that copy a file. Each keeps its own share in a small file."""

from __future__ import annotations

import time
import uuid
from pathlib import Path
from typing import TypedDict

from .ansible_internals import NodeAction, private_folder

_EVERY_S = 10


class Totals(TypedDict):
    id: str
    title: str
    bytes: int
    nodes: int


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


class Progress:
    def __init__(self, action: NodeAction, totals: Totals | None) -> None:
        """Without totals it does nothing."""
        self._action, self._totals, self._bytes, self._name = action, totals, 0, uuid.uuid4().hex

    def advance(self, count: int) -> None:
        self._bytes += count
        if count:
            self._note(has_ended=False)

    def finish(self) -> None:
        self._note(has_ended=True)

    def _note(self, has_ended: bool) -> None:
        if self._totals is None:
            return
        folder = Path(private_folder()) / f"progress-{self._totals['id']}"
        folder.mkdir(exist_ok=True)
        draft, shown = folder / self._name, folder / "shown"
        draft.write_text(f"{self._bytes} {int(has_ended)}")
        draft.replace(draft.with_suffix(".share"))
        is_due = not shown.exists() or time.time() - shown.stat().st_mtime >= _EVERY_S
        if not (is_due or has_ended):
            return
        shares = [path.read_text().split() for path in folder.glob("*.share")]
        sent, ended = (sum(int(share[column]) for share in shares) for column in (0, 1))
        if is_due or ended == self._totals["nodes"]:
            shown.touch()
            copied = f"{size(sent)} of {size(self._totals['bytes'])} copied"
            self._action.show(f"{self._totals['title']}: {copied}, {ended} of {self._totals['nodes']} nodes finished")
