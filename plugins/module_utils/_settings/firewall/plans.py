"""What has to change for each goal. Planning writes nothing, so check mode shows exactly this."""

from __future__ import annotations

from typing import Callable, List

from . import boot_files, firewalld, roster_file, services
from .addresses import EVERYBODY, NOBODY, Addresses
from .iptables import IptablesLayer
from .layer import FirewallChange, Layer
from .survey import Survey

# Each plans on the firewall as the changes of the one before have left it.
Planner = Callable[[Survey], List[FirewallChange]]


def trust(
    found: Survey, peers: Addresses, prune: bool = False, former: Addresses = NOBODY, roster: str | None = None
) -> list[FirewallChange]:
    """Admit the peers. The roster comes last: until the rules have changed, it must tell which addresses to replace."""
    changes = _admit(found, {layer: _wanted(layer, peers, prune) - (former - peers) for layer in found.layers})
    return changes if roster is None else changes + roster_file.changes(found.host, roster)


def stop_services(found: Survey) -> list[FirewallChange]:
    states = found.services.items()
    return [change for name, state in states for change in services.changes(found.host, name, state, services.OFF)]


def open_to_all(found: Survey) -> list[FirewallChange]:
    """Admit everybody ahead of plain rules. Stopping nftables.service or iptables.service would flush Docker's too."""
    plain = [layer for layer in found.layers if layer.tool not in found.services]
    return _admit(found, {layer: _wanted(layer, EVERYBODY, prune=False) for layer in plain})


def remove_peers(found: Survey) -> list[FirewallChange]:
    changes = [change for layer in found.layers for change in layer.changes(NOBODY)]
    changes += [change for layer in found.layers if isinstance(layer, IptablesLayer) for change in layer.leftovers()]
    changes += firewalld.offline_removals(found.host, found.recorded) + roster_file.changes(found.host, "")
    return changes + [change for path in boot_files.ALL for change in boot_files.changes(found.host, path, [])]


def restart_services(found: Survey) -> list[FirewallChange]:
    recorded = {name: services.State(**found.recorded[name]) for name in found.services if name in found.recorded}
    return [
        change
        for name, original in recorded.items()
        for change in services.changes(found.host, name, found.services[name], original)
    ]


def _wanted(layer: Layer, peers: Addresses, prune: bool) -> Addresses:
    ours = layer.peers | layer.saved
    if peers & layer.blocked:
        return (peers if prune else peers | ours) & layer.scope
    return ours & peers if prune else ours


def _admit(found: Survey, wanted: dict[Layer, Addresses]) -> list[FirewallChange]:
    """Change the running rules and then the boot files, so that what does not load never reaches one."""
    changes = [change for layer, peers in wanted.items() for change in layer.changes(peers)]
    lines: dict[str, list[str]] = {}
    for layer, peers in wanted.items():
        if layer.boot_file:
            lines.setdefault(layer.boot_file, []).extend(layer.boot_lines(peers))
    return changes + [change for path in lines for change in boot_files.changes(found.host, path, lines[path])]
