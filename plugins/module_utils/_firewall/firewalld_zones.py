"""firewalld's zones, as `firewall-cmd --list-all-zones` prints them, and whom they turn away."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field
from typing import Iterable

from .._parsers.text import ParseError, clean
from . import verdicts
from .addresses import EVERYBODY, NOBODY, Addresses

_ACCEPT_RULE = re.compile(r'rule family="ipv[46]" source address="([^"]+)" accept')


@dataclass
class Zone:
    name: str
    settings: dict[str, list[str]] = field(default_factory=dict)  # such as `target`, `sources` and `ports`
    rich_rules: list[str] = field(default_factory=list)
    senders: Addresses = NOBODY  # those whom its sources bind to it

    def listed(self, setting: str) -> list[str]:
        return self.settings.get(setting, [])

    @property
    def admitted(self) -> Addresses:
        tcp = [port[: -len("/tcp")].split("-") for port in self.listed("ports") if re.fullmatch(r"[\d-]+/tcp", port)]
        has_open_ports = verdicts.for_ports([(int(ends[0]), int(ends[-1])) for ends in tcp]) == verdicts.ALWAYS
        if self.listed("target") == ["ACCEPT"] or "tcp" in self.listed("protocols") or has_open_ports:
            return EVERYBODY
        return addresses_among(found.group(1) for found in map(_ACCEPT_RULE.fullmatch, self.rich_rules) if found)


def accept_rule(network: str) -> str:
    return f'rule family="ipv{6 if ":" in network else 4}" source address="{network}" accept'


def addresses_among(words: Iterable[str]) -> Addresses:
    """A source can also be a MAC address or the name of a set."""
    sets = []
    for word in words:
        with contextlib.suppress(ValueError):
            sets.append(Addresses.of([word]))
    return Addresses.union(sets)


def parse(text: str) -> dict[str, Zone]:
    zones: dict[str, Zone] = {}
    zone = None
    for line in filter(str.strip, clean(text).splitlines()):
        if not line[0].isspace():
            zone = zones[line.split()[0]] = Zone(line.split()[0])
        elif zone and line.strip().startswith("rule "):
            zone.rich_rules.append(line.strip())
        elif zone:
            setting, _, values = line.strip().partition(":")
            zone.settings[setting] = values.split()
    if not zones or not all(zone.listed("target") for zone in zones.values()):
        raise ParseError("this is not a list of firewalld's zones")
    for zone in zones.values():
        zone.senders = addresses_among(zone.listed("sources"))
    return zones


def blocked(zones: dict[str, Zone], default_zone: str) -> Addresses:
    """A sender's zone is the first, by name, that has it as a source; failing that, the zone of the interface."""
    turned_away, unbound = NOBODY, EVERYBODY
    for name in sorted(zones):
        turned_away |= (unbound & zones[name].senders) - zones[name].admitted
        unbound -= zones[name].senders
    for zone in zones.values():
        if zone.name == default_zone or verdicts.for_interfaces(zone.listed("interfaces")) != verdicts.NEVER:
            turned_away |= unbound - zone.admitted
    return turned_away
