"""firewalld's zones, as `firewall-cmd --list-all-zones` prints them, and whom they turn away."""

from __future__ import annotations

import contextlib
import math
import re
from dataclasses import dataclass, field
from typing import Collection, Iterable

from ..._base.text import ParseError, clean
from . import verdicts
from .addresses import EVERYBODY, IPV4, IPV6, NOBODY, Addresses

# A rule that decides by the sender alone, as `Rich_Rule.__str__` writes it.
_RULE = re.compile(
    r'rule(?: priority="(?P<priority>-?\d+)")?(?: family="(?P<family>ipv[46])")?'
    r'(?: source(?P<negation> NOT)? address="(?P<source>[^"]+)")?(?: protocol value="tcp")?'
    r'(?: (?:log|nflog|audit)\b.*?)? (?P<action>accept|drop|reject)(?: type="[^"]*")?'
)
_FAMILIES = {"ipv4": IPV4, "ipv6": IPV6, None: EVERYBODY}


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
        """Whether it admits everybody whom no rule refuses ahead of ours."""
        return self._has_open_ports or (self._accepts_the_rest and self.admitted == self._decide(last_priority=0))

    @property
    def admitted(self) -> Addresses:
        return self._decide()

    @property
    def _accepts_the_rest(self) -> bool:
        return self.listed("target") == ["ACCEPT"]

    @property
    def _has_open_ports(self) -> bool:
        tcp = [port[: -len("/tcp")].split("-") for port in self.listed("ports") if re.fullmatch(r"[\d-]+/tcp", port)]
        has_job_ports = verdicts.for_ports([(int(ends[0]), int(ends[-1])) for ends in tcp]) == verdicts.ALWAYS
        return has_job_ports or "tcp" in self.listed("protocols")

    def _decide(self, last_priority: float = math.inf) -> Addresses:
        """Rules come by priority, and at 0 those that refuse come before the zone's ports. The target comes last."""
        by_priority: dict[tuple[int, bool], list[Addresses]] = {(0, True): [EVERYBODY] if self._has_open_ports else []}
        for rule in filter(None, map(_RULE.fullmatch, self.rich_rules)):
            priority = int(rule["priority"] or 0)
            if priority <= last_priority:
                by_priority.setdefault((priority, rule["action"] == "accept"), []).append(_senders(rule))
        admitted, undecided = NOBODY, EVERYBODY
        for (_priority, accepts), named in sorted(by_priority.items()):
            decided = undecided & Addresses.union(named)
            admitted, undecided = admitted | decided if accepts else admitted, undecided - decided
        return admitted | undecided if self._accepts_the_rest else admitted


def _senders(rule: re.Match[str]) -> Addresses:
    family = _FAMILIES[rule["family"]]
    if rule["source"] is None:
        return family
    named = addresses_among([rule["source"]])
    return family - named if rule["negation"] else named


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
    """A sender's zone is the first that has it as a source; failing that, the zone of whichever interface it uses.

    From firewalld 2.0, an interface also comes before the sources of every zone of a later priority.
    """
    senders, unbound = {}, EVERYBODY
    unbound_after = {}
    for zone in sorted(zones.values(), key=lambda it: (_priority(it), it.name)):
        senders[zone.name] = unbound & zone.senders
        unbound -= zone.senders
        unbound_after[_priority(zone)] = unbound
    for zone in zones.values():
        if zone.name in interface_zones:
            senders[zone.name] |= unbound_after[_priority(zone)] if zone.listed("interfaces") else unbound
    return senders


def blocked(zones: dict[str, Zone], default_zone: str) -> Addresses:
    senders = senders_by_zone(zones, of_interfaces(zones, default_zone))
    return Addresses.union(some - zones[name].admitted for name, some in senders.items())


def _priority(zone: Zone) -> int:
    priority = "".join(zone.listed("ingress-priority"))  # from firewalld 2.0
    return int(priority) if re.fullmatch(r"-?\d+", priority) else 0
