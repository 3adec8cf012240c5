"""What the firewall tools have in common. A packet must pass every layer, so peers are added to each that drops."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Collection, Sequence

from ..._base.errors import SettingError
from ..._base.host import Host
from .addresses import EVERYBODY, NOBODY, Addresses, summary

SETTING = "cluster_firewall"
# Our chain, and the comment on our rules. Every line that we add to a file contains it, and is found again by it.
MARK = "gpu-cluster-peers"


@dataclass
class FirewallChange:
    subject: str
    before: str
    after: str
    make: Callable[[], None]
    undo: Callable[[], None]  # works from any point of `make`
    original: dict[str, Any] = field(default_factory=dict)  # for the record
    refusal: str | None = None  # why it must not be made


class Layer:
    tool = ""  # that owns the rules
    name = ""
    scope: Addresses = EVERYBODY  # the senders that it sees
    blocked: Addresses = NOBODY
    stopped_outgoing: Collection[int] = ()  # IP versions
    peers: Addresses = NOBODY  # whom our rules admit now
    saved: Addresses = NOBODY  # and after a reboot
    boot_file: str | None = None  # the file that brings the layer back after a reboot
    is_lasting = True  # whether peers can be made to survive a reboot

    def changes(self, peers: Addresses) -> list[FirewallChange]:
        """What makes our running rules admit exactly `peers`; nothing if they do."""
        raise NotImplementedError

    def boot_lines(self, peers: Addresses) -> list[str]:
        """The same for `boot_file`."""
        return []

    def _change(self, peers: Addresses, make: Callable[[], None], undo: Callable[[], None]) -> FirewallChange:
        return FirewallChange(self.name, trusting(self.peers - self.blocked), trusting(peers), make, undo)


def trusting(peers: Addresses) -> str:
    return f"trusts {summary(peers)}"


def run(host: Host, argv: Sequence[str], **options: Any) -> str:
    """The output of a command that must work. The options are those of `Host.run`."""
    result = host.run(argv, **options)
    if not result.ok:
        raise SettingError(result.reason)
    return result.stdout
