"""firewalld. The running and the permanent configuration are changed separately, since a reload flushes rules.

Peers get a rich rule in each zone that they may come through. An ipset would need a reload. As sources of the zone
`trusted` they could also be routed through the node, and firewalld 2 makes rules for every pair of sources.

A rich rule can carry no mark, so the node's record lists those that are ours, and a second file in case it is lost.
"""

from __future__ import annotations

import functools
import json
import re
from dataclasses import dataclass
from typing import Any, Collection, Mapping, NamedTuple

from ..._base.errors import SettingError
from ..._base.host import Host
from ..._base.paths import FIREWALLD_RULES
from ..._base.problem import Problem, parse_result
from ..._base.text import find
from ..._probes.processes import find_processes
from .. import record
from . import firewalld_zones
from .addresses import NOBODY, Addresses
from .firewalld_zones import Zone, accept_rule, addresses_among
from .layer import SETTING, FirewallChange, Layer, run, trusting

RUNTIME, PERMANENT = "runtime", "permanent"
_ZONE_FOLDER = "/etc/firewalld/zones"
_PERMANENT_COMMAND = ["firewall-cmd", "--permanent"]
_BUS_NAME, _BUS_CONFIG = "org.fedoraproject.FirewallD1", "/org/fedoraproject/FirewallD1/config"
_DEFAULT_ZONE = re.compile(r"^[ \t]*DefaultZone[ \t]*=[ \t]*(\S+)", re.MULTILINE)
_NOT_RUNNING = 252
_BATCH = 200
MOST_RULES = 2500  # Running rules go in one by one, each slower than the last.
SECONDS_PER_ENTRY = 0.25  # several times what one takes


class FirewalldEntry(NamedTuple):
    zone: str
    network: str


@dataclass
class Configuration:
    """The running or the permanent one."""

    host: Host
    name: str
    command: list[str]
    zones: dict[str, Zone]
    recorded: Mapping[str, Any]

    @property
    def ours(self) -> set[FirewalldEntry]:
        keys = (key.split() for key in self.recorded if key.startswith(f"firewalld {self.name} "))
        return self._present({FirewalldEntry(*words[2:]) for words in keys})

    @property
    def peers(self) -> Addresses:
        return Addresses.of(entry.network for entry in self.ours)

    def changes(self, peers: Addresses, interface_zones: Collection[str] = ()) -> list[FirewallChange]:
        wanted = self._entries_for(peers, interface_zones)
        added, removed = wanted - self._present(wanted), self.ours - wanted
        if not added and not removed:
            return []
        original: dict[str, Any] = {" ".join(["firewalld", self.name, *entry]): "absent" for entry in sorted(added)}
        if self.name == PERMANENT:
            original.update({_zone_key(entry.zone): self._zone_as_found(entry.zone) for entry in added})
        make, undo = functools.partial(self._edit, added, removed), functools.partial(self._edit, removed, added)
        refusal = _too_many(len(wanted)) if added else None
        return [
            FirewallChange(
                f"firewalld ({self.name})", trusting(self.peers), trusting(peers), make, undo, original, refusal
            )
        ]

    def remove_needless_files(self) -> None:
        """firewalld keeps a zone that was ever edited in a file of its own, with a backup."""
        for name, zone in self.zones.items():
            found = self.recorded.get(_zone_key(name))
            if found and found["content"] == _content(zone):
                for path in set(self._files(name)) - set(found["files"]):
                    self.host.remove(path)

    def _present(self, entries: set[FirewalldEntry]) -> set[FirewalldEntry]:
        rules = {name: set(zone.rich_rules) for name, zone in self.zones.items()}
        return {entry for entry in entries if accept_rule(entry.network) in rules.get(entry.zone, ())}

    def _entries_for(self, peers: Addresses, interface_zones: Collection[str]) -> set[FirewalldEntry]:
        senders = firewalld_zones.senders_by_zone(self.zones, interface_zones)
        closed = (name for name, zone in self.zones.items() if not zone.is_open)
        return {FirewalldEntry(name, network) for name in closed for network in (peers & senders[name]).networks()}

    def _edit(self, add: set[FirewalldEntry], remove: set[FirewalldEntry]) -> None:
        at_once = self.command == _PERMANENT_COMMAND and self.host.which("busctl")
        for zone in sorted({entry.zone for entry in add | remove}):
            rules = ([accept_rule(one.network) for one in sorted(some) if one.zone == zone] for some in (add, remove))
            (self._edit_at_once if at_once else self._edit_one_by_one)(zone, *rules)

    def _edit_one_by_one(self, zone: str, add: list[str], remove: list[str]) -> None:
        """firewall-cmd exits with 0 if any one option worked, so only reading back shows that all did."""
        for verb, rules in (("add", add), ("remove", remove)):
            for start in range(0, len(rules), _BATCH):
                options = [f"--{verb}-rich-rule={rule}" for rule in rules[start : start + _BATCH]]
                timeout_s = self.host.timeout_s + len(options) * SECONDS_PER_ENTRY
                run(self.host, [*self.command, f"--zone={zone}", *options], timeout_s=timeout_s)

    def _edit_at_once(self, zone: str, add: list[str], remove: list[str]) -> None:
        """`firewall-cmd --permanent` checks and rewrites the whole zone for each rule. Its D-Bus service need not."""
        found = run(self.host, [*self.command, f"--zone={zone}", "--list-rich-rules"]).splitlines()
        gone = {"", *remove}
        rules = [rule for rule in dict.fromkeys([*found, *add]) if rule not in gone]
        call = ["busctl", f"--timeout={self.host.timeout_s:.0f}", "call", _BUS_NAME]
        answer = run(self.host, [*call, _BUS_CONFIG, f"{_BUS_NAME}.config", "getZoneByName", "s", zone])
        path = answer.split('"')[1]
        run(self.host, [*call, path, f"{_BUS_NAME}.config.zone", "setRichRules", "as", str(len(rules)), *rules])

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
        self._default_zone = find(_DEFAULT_ZONE, host.read("/etc/firewalld/firewalld.conf")) or "public"
        self.blocked = firewalld_zones.blocked(runtime.zones, self._default_zone)
        self.peers = runtime.peers
        if has_entries(runtime.recorded):
            self._permanent = permanent_configuration(host, runtime.recorded)
            self.saved = self._permanent.peers

    def changes(self, peers: Addresses) -> list[FirewallChange]:
        if not peers and self._permanent is None:
            return []
        permanent = self._permanent or permanent_configuration(self._runtime.host, self._runtime.recorded)
        # NetworkManager puts interfaces in zones at run time only, so the running zones count for the next boot too.
        now, at_boot = (
            firewalld_zones.of_interfaces(one.zones, self._default_zone) for one in (self._runtime, permanent)
        )
        return [*self._runtime.changes(peers, now), *permanent.changes(peers, now | at_boot)]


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
    command = _PERMANENT_COMMAND if is_running(host) else ["firewall-offline-cmd"]
    problems: list[Problem] = []
    zones = parse_result(host.run([*command, "--list-all-zones"]), firewalld_zones.parse, "firewall", problems)
    if zones is None:
        raise SettingError(problems[0].reason)
    return _configuration(host, PERMANENT, command, zones, recorded)


def offline_removals(host: Host, recorded: Mapping[str, Any]) -> list[FirewallChange]:
    """What takes our entries out of a firewalld that is not running."""
    if has_entries(recorded) and not is_running(host) and host.which("firewall-offline-cmd"):
        return permanent_configuration(host, recorded).changes(NOBODY)
    return []


def listed_rules(host: Host) -> dict[str, Any]:
    """Our rich rules as their own file lists them, in the form of the record's entry."""
    try:
        listed = json.loads(host.read(FIREWALLD_RULES) or "{}")
    except ValueError:
        listed = None
    if not isinstance(listed, dict):
        raise SettingError(f"{FIREWALLD_RULES}, the list of our rich rules, is damaged; remove it")
    return listed


def update_list(host: Host) -> None:
    """Copy the record's rules to that file. What a lost record listed stays until the firewall is restored."""
    entry = record.load(host).settings.get(SETTING)
    if entry is None:
        host.remove_with_drafts(FIREWALLD_RULES)
    elif has_entries(entry.original):
        listed = listed_rules(host)
        wanted = {**{key: value for key, value in entry.original.items() if key.startswith("firewalld ")}, **listed}
        if wanted != listed:
            host.write_file(FIREWALLD_RULES, json.dumps(wanted, indent=1) + "\n", 0o600)


def _configuration(
    host: Host, name: str, command: list[str], zones: dict[str, Zone], recorded: Mapping[str, Any]
) -> Configuration:
    for zone in zones.values():
        for source in zone.listed("sources"):
            if source.startswith("ipset:"):
                entries = run(host, [*command, f"--ipset={source[len('ipset:') :]}", "--get-entries"])
                zone.senders |= addresses_among(entries.split())
    return Configuration(host, name, command, zones, recorded)


def _too_many(rules: int) -> str | None:
    if rules <= MOST_RULES:
        return None
    return (
        f"firewalld would need {rules} rules, and is too slow with more than {MOST_RULES}. "
        "Name the networks that hold the peers, in readiness_firewall_extra_peers or the module's option peers"
    )


def _zone_key(zone: str) -> str:
    return f"firewalld zone {zone}"


def _content(zone: Zone) -> list[str]:
    return sorted([*(f"{key} {value}" for key, values in zone.settings.items() for value in values), *zone.rich_rules])
