"""The lease by which a run of this collection holds the node."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass

from .._base.host import Host
from .._base.paths import LOCK


@dataclass
class Lease:
    run: str  # unique to a run
    owner: str = ""  # user and controller, for a person
    process: str = ""  # lets a later run on the same controller see that this one has died
    seconds_left: int = 1800

    def describe(self) -> str:
        minutes = -(-self.seconds_left // 60)
        return f"another run ({self.owner or self.run}) holds the node's lock, for {minutes} more min unless renewed"


def read_lease(host: Host) -> Lease | None:
    """The lease in force. One that cannot be understood protects nobody."""
    try:
        stored = json.loads(host.read(LOCK) or "")
        # A clock that was set back must not make a lease longer than it was granted.
        left = int(min(stored["expires"] - time.time(), stored["seconds"]))
        lease = Lease(str(stored["run"]), str(stored["owner"]), str(stored["process"]), left)
    except (ValueError, TypeError, KeyError, OverflowError):
        return None
    return lease if left > 0 else None
