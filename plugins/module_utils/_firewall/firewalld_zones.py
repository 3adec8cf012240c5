"""firewalld's zones, as `firewall-cmd --list-all-zones` prints them, and whom they turn away."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field
from typing import Collection, Iterable

from .._parsers.text import ParseError, clean
from . import verdicts
from .addresses import EVERYBODY, IPV4, IPV6, NOBODY, Addresses

_ACCEPT_RULE = re.compile(r'rule family="ipv[46]" source address="([^"]+)" accept')
# Without a positive priority, a rule that refuses comes before every rule that accepts.
_REFUSING_RULE = re.compile(
    r'rule(?: priority="-\d+")? family="(ipv[46])" source( NOT)? address="([^"]+)"(?: (?:log|audit)\b.*)? '
    r'(?:drop|reject(?: type="[^"]*")?)'
)


@dataclass
class Zone:
    name: str
    settings: dict[str, list[str]] = field(default_factory=dict)  # such as `target`, `sources` and `ports`
    rich_rules: list[str] = field(default_factory=list)
    senders: Addresses = NOBODY  # those whom its sources bind to it

    def listed(self, setting: str) -> list[str]:
        return self.settings.get(setting, [])

    @property
    def is_open(self) -> bool:
        tcp = [port[: -len("/tcp")].split("-") for port in self.listed("ports") if re.fullmatch(r"[\d-]+/tcp", port)]
        has_open_ports = verdicts.for_ports([(int(ends[0]), int(ends[-1])) for ends in tcp]) == verdicts.ALWAYS
        return self.listed("target") == ["ACCEPT"] or "tcp" in self.listed("protocols") or has_open_ports

    @property
    def admitted(self) -> Addresses:
        accepted = (found.group(1) for found in map(_ACCEPT_RULE.fullmatch, self.rich_rules) if found)
        refused = (_refused(*found.groups()) for found in map(_REFUSING_RULE.fullmatch, self.rich_rules) if found)
        return (EVERYBODY if self.is_open else addresses_among(accepted)) - Addresses.union(refused)


def _refused(family: str, negation: str | None, source: str) -> Addresses:
    named = addresses_among([source])
    return (IPV4 if family == "ipv4" else IPV6) - named if negation else named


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


def of_interfaces(zones: dict[str, Zone], default_zone: str) -> set[str]:
    """The zones through which other machines may come in."""
    facing = (zone for zone in zones.values() if verdicts.for_interfaces(zone.listed("interfaces")) != verdicts.NEVER)
    return {default_zone, *(zone.name for zone in facing)}


def senders_by_zone(zones: dict[str, Zone], interface_zones: Collection[str]) -> dict[str, Addresses]:
    """A sender's zone is the first that has it as a source; failing that, the zone of whichever interface it uses."""
    senders, unbound = {}, EVERYBODY
    for zone in sorted(zones.values(), key=_precedence):
        senders[zone.name] = unbound & zone.senders
        unbound -= zone.senders
    return {name: bound | unbound if name in interface_zones else bound for name, bound in senders.items()}


def blocked(zones: dict[str, Zone], default_zone: str) -> Addresses:
    senders = senders_by_zone(zones, of_interfaces(zones, default_zone))
    return Addresses.union(some - zones[name].admitted for name, some in senders.items())


def _precedence(zone: Zone) -> tuple[int, str]:
    priority = "".join(zone.listed("ingress-priority"))  # from firewalld 2.0
    return int(priority) if re.fullmatch(r"-?\d+", priority) else 0, zone.name
