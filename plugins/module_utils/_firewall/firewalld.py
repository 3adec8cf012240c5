"""firewalld. The running and the permanent configuration are changed separately, since a reload flushes rules.

Its entries can carry no mark, so the node's record lists those that are ours.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any, Mapping, NamedTuple

from .._host import Host
from .._probes.processes import find_processes
from .._problem import Problem, parse_result
from .._settings.errors import SettingError
from . import firewalld_zones
from .addresses import NOBODY, Addresses
from .firewalld_zones import Zone, accept_rule, addresses_among
from .layer import Change, Layer, run, trusting

RUNTIME, PERMANENT = "runtime", "permanent"
_TRUSTED = "trusted"
_ZONE_FOLDER = "/etc/firewalld/zones"
_NOT_RUNNING = 252
_BATCH = 200
SECONDS_PER_ENTRY = 0.25  # several times what one takes


class Entry(NamedTuple):
    zone: str
    kind: str  # as in `--add-source` and `--add-rich-rule`
    network: str

    @property
    def value(self) -> str:
        return self.network if self.kind == "source" else accept_rule(self.network)


@dataclass
class Configuration:
    """The running or the permanent one."""

    host: Host
    name: str
    command: list[str]
    zones: dict[str, Zone]
    recorded: Mapping[str, Any]

    @property
    def ours(self) -> set[Entry]:
        keys = (key.split() for key in self.recorded if key.startswith(f"firewalld {self.name} "))
        return self._present({Entry(*words[2:]) for words in keys})

    @property
    def peers(self) -> Addresses:
        return Addresses.of(entry.network for entry in self.ours)

    def changes(self, peers: Addresses) -> list[Change]:
        wanted = self._entries_for(peers)
        added, removed = wanted - self._present(wanted), self.ours - wanted
        if not added and not removed:
            return []
        original: dict[str, Any] = {" ".join(["firewalld", self.name, *entry]): "absent" for entry in sorted(added)}
        if self.name == PERMANENT:
            original.update({_zone_key(entry.zone): self._zone_as_found(entry.zone) for entry in added})
        make, undo = functools.partial(self._edit, added, removed), functools.partial(self._edit, removed, added)
        return [Change(f"firewalld ({self.name})", trusting(self.peers), trusting(peers), make, undo, original)]

    def remove_needless_files(self) -> None:
        """firewalld keeps a zone that was ever edited in a file of its own, with a backup."""
        for name, zone in self.zones.items():
            found = self.recorded.get(_zone_key(name))
            if found and found["content"] == _content(zone):
                for path in set(self._files(name)) - set(found["files"]):
                    self.host.remove(path)

    def _present(self, entries: set[Entry]) -> set[Entry]:
        values = {name: {*zone.listed("sources"), *zone.rich_rules} for name, zone in self.zones.items()}
        return {entry for entry in entries if entry.value in values.get(entry.zone, ())}

    def _entries_for(self, peers: Addresses) -> set[Entry]:
        """A peer that the site has bound to a zone stays in it, and is accepted there."""
        entries = set()
        for zone in self.zones.values():
            if zone.name != _TRUSTED and zone.senders:
                entries |= {Entry(zone.name, "rich-rule", network) for network in (peers & zone.senders).networks()}
                peers -= zone.senders
        return entries | {Entry(_TRUSTED, "source", network) for network in peers.networks()}

    def _edit(self, add: set[Entry], remove: set[Entry]) -> None:
        for verb, entries in (("add", add), ("remove", remove)):
            for zone in sorted({entry.zone for entry in entries}):
                options = [f"--{verb}-{entry.kind}={entry.value}" for entry in sorted(entries) if entry.zone == zone]
                for start in range(0, len(options), _BATCH):
                    command = [*self.command, f"--zone={zone}", *options[start : start + _BATCH]]
                    run(self.host, command, timeout_s=self.host.timeout_s + _BATCH * SECONDS_PER_ENTRY)

    def _files(self, zone: str) -> list[str]:
        return self.host.glob(f"{_ZONE_FOLDER}/{zone}.xml") + self.host.glob(f"{_ZONE_FOLDER}/{zone}.xml.old")

    def _zone_as_found(self, zone: str) -> dict[str, Any]:
        return {"files": self._files(zone), "content": _content(self.zones.get(zone, Zone(zone)))}


class FirewalldLayer(Layer):
    tool = name = "firewalld"

    def __init__(self, runtime: Configuration) -> None:
        host = runtime.host
        self._runtime = runtime
        self._permanent: Configuration | None = None
        default = re.search(r"^DefaultZone=(\S+)", host.read("/etc/firewalld/firewalld.conf") or "", re.MULTILINE)
        self.blocked = firewalld_zones.blocked(runtime.zones, default.group(1) if default else "public")
        self.peers = runtime.peers
        if has_entries(runtime.recorded):
            self._permanent = permanent_configuration(host, runtime.recorded)
            self.saved = self._permanent.peers

    def changes(self, peers: Addresses) -> list[Change]:
        if not peers and self._permanent is None:
            return []
        permanent = self._permanent or permanent_configuration(self._runtime.host, self._runtime.recorded)
        return [*self._runtime.changes(peers), *permanent.changes(peers)]


def is_running(host: Host) -> bool:
    return host.which("firewall-cmd") is not None and bool(find_processes(host, "firewalld"))


def has_entries(recorded: Mapping[str, Any]) -> bool:
    return any(key.startswith((f"firewalld {RUNTIME} ", f"firewalld {PERMANENT} ")) for key in recorded)


def read_layer(host: Host, recorded: Mapping[str, Any], problems: list[Problem]) -> FirewalldLayer | None:
    if not is_running(host):
        return None
    listing = host.run(["firewall-cmd", "--list-all-zones"])
    if listing.returncode == _NOT_RUNNING:
        return None
    zones = parse_result(listing, firewalld_zones.parse, "firewall", problems)
    return FirewalldLayer(_configuration(host, RUNTIME, ["firewall-cmd"], zones, recorded)) if zones else None


def permanent_configuration(host: Host, recorded: Mapping[str, Any]) -> Configuration:
    command = ["firewall-cmd", "--permanent"] if is_running(host) else ["firewall-offline-cmd"]
    problems: list[Problem] = []
    zones = parse_result(host.run([*command, "--list-all-zones"]), firewalld_zones.parse, "firewall", problems)
    if zones is None:
        raise SettingError(problems[0].reason)
    return _configuration(host, PERMANENT, command, zones, recorded)


def offline_removals(host: Host, recorded: Mapping[str, Any]) -> list[Change]:
    """What takes our entries out of a firewalld that is not running."""
    if has_entries(recorded) and not is_running(host) and host.which("firewall-offline-cmd"):
        return permanent_configuration(host, recorded).changes(NOBODY)
    return []


def _configuration(
    host: Host, name: str, command: list[str], zones: dict[str, Zone], recorded: Mapping[str, Any]
) -> Configuration:
    for zone in zones.values():
        for source in zone.listed("sources"):
            if source.startswith("ipset:"):
                entries = run(host, [*command, f"--ipset={source[len('ipset:') :]}", "--get-entries"])
                zone.senders |= addresses_among(entries.split())
    return Configuration(host, name, command, zones, recorded)


def _zone_key(zone: str) -> str:
    return f"firewalld zone {zone}"


def _content(zone: Zone) -> list[str]:
    return sorted([*(f"{key} {value}" for key, values in zone.settings.items() for value in values), *zone.rich_rules])
