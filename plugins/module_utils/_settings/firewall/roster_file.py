"""Where a node keeps the controller's note of which peer each trusted address belongs to."""

from __future__ import annotations

from ..._base.host import Host
from ..._base.paths import STATE_DIR
from .layer import FirewallChange

PATH = f"{STATE_DIR}/firewall_roster"


def read(host: Host) -> str:
    return host.read(PATH) or ""


def changes(host: Host, roster: str) -> list[FirewallChange]:
    """What leaves exactly this roster on the node. An empty one needs no file."""
    before = read(host)
    if before == roster:
        return []
    was, will_be = "out of date" if before else "absent", "up to date" if roster else "absent"
    return [FirewallChange(PATH, was, will_be, lambda: _write(host, roster), lambda: _write(host, before))]


def _write(host: Host, roster: str) -> None:
    if roster:
        host.write_file(PATH, f"{roster}\n", 0o600)
    else:
        host.remove_with_drafts(PATH)
