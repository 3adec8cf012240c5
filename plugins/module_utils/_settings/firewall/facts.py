"""Which layers of the firewall filter incoming connections, and whom each lets in."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.errors import SettingError
from ..._base.host import Host
from ..._base.paths import FIREWALLD_RULES
from ..._base.problem import UNREADABLE, Problem
from ..._probes.processes import is_enabled
from .. import record
from . import boot_files, plans, roster_file
from .addresses import EVERYBODY, NOBODY
from .layer import MARK, SETTING, Layer
from .survey import survey


@dataclass
class Filter:
    name: str
    tool: str  # ufw, firewalld, nftables or iptables
    # Networks, separated by spaces: a thousand nodes may each list thousands, and one string travels fast.
    peers: str  # admitted by our rules
    others: str  # admitted by the site's
    is_lasting: bool  # whether it has a configuration that is loaded at boot


@dataclass
class FirewallFacts:
    filters: list[Filter] = field(default_factory=list)  # the layers that turn somebody away, or hold our rules
    outgoing_filters: list[str] = field(default_factory=list)  # those that stop this node's own IPv4 connections
    running: list[str] = field(default_factory=list)  # of ufw and firewalld
    enabled: list[str] = field(default_factory=list)  # those of the two that start at boot
    unsaved: list[str] = field(default_factory=list)  # where our running and our saved rules differ
    problems: list[Problem] = field(default_factory=list)
    roster: str = ""  # the controller's note of whose addresses the peers are
    outgoing_ipv6_filters: list[str] = field(default_factory=list)


def probe(host: Host) -> FirewallFacts:
    if not host.is_privileged:
        return _unreadable("reading the firewall needs root")
    try:
        found = survey(host, record.originals(host, SETTING))
        unsaved = [change.subject for change in plans.trust(found, NOBODY)]
    except SettingError as error:
        return _unreadable(str(error))
    return FirewallFacts(
        filters=[_filter(layer) for layer in found.layers if layer.blocked or layer.peers],
        outgoing_filters=[layer.name for layer in found.layers if 4 in layer.stopped_outgoing],
        outgoing_ipv6_filters=[layer.name for layer in found.layers if 6 in layer.stopped_outgoing],
        running=[name for name, state in found.services.items() if state.running],
        # `systemctl disable ufw` leaves ENABLED=yes in ufw's own file.
        enabled=[name for name, it in found.services.items() if it.enabled and is_enabled(host, f"{name}.service")],
        unsaved=unsaved,
        problems=found.problems,
        roster=roster_file.read(host),
    )


def unrecorded_files(host: Host) -> list[str]:
    """The files that hold rules of ours, if the record does not know of any."""
    if SETTING in record.recorded_settings(host):
        return []
    return [*(path for path in boot_files.ALL if MARK in boot_files.read(host, path)), *host.glob(FIREWALLD_RULES)]


def _filter(layer: Layer) -> Filter:
    peers, others = layer.peers - layer.blocked, EVERYBODY - layer.blocked - layer.peers
    return Filter(layer.name, layer.tool, " ".join(peers.networks()), " ".join(others.networks()), layer.is_lasting)


def _unreadable(reason: str) -> FirewallFacts:
    return FirewallFacts(problems=[Problem("firewall", UNREADABLE, "iptables-save", reason)])
