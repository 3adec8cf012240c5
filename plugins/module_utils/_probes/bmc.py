"""The server's management controller, asked in band. Nothing is sent over the network, and its log is not cleared."""

from __future__ import annotations

import datetime
from dataclasses import dataclass, field
from functools import partial

from .._base.host import Host
from .._base.problem import Problem, parse_result
from .._parsers import ipmitool

_DEVICES = ("/dev/ipmi0", "/dev/ipmi/0", "/dev/ipmidev/0")  # those that ipmitool tries
_FAN, _POWER_SUPPLY = "0x04", "0x08"  # sensor types
_NEWEST_EVENTS = 200
_RECENT = datetime.timedelta(hours=24)


@dataclass
class BmcFacts:
    is_present: bool = False
    # Each is None where it was not read.
    fans: list[ipmitool.Sensor] | None = None
    power_supplies: list[ipmitool.Sensor] | None = None
    events: list[ipmitool.BmcEvent] | None = None  # of the last day, by the BMC's own clock
    problems: list[Problem] = field(default_factory=list)


def probe(host: Host) -> BmcFacts:
    facts = BmcFacts(is_present=any(map(host.exists, _DEVICES)))
    if not facts.is_present:
        return facts
    queries = (
        ("sdr", "type", _FAN),
        ("sdr", "type", _POWER_SUPPLY),
        ("sel", "time", "get"),
        ("sel", "list", "last", str(_NEWEST_EVENTS)),
    )
    fans, supplies, clock, log = host.run_all([["ipmitool", "-I", "open", *query] for query in queries])
    facts.fans = parse_result(fans, ipmitool.parse_sensors, "fans", facts.problems)
    facts.power_supplies = parse_result(supplies, ipmitool.parse_sensors, "power_supplies", facts.problems)
    now = parse_result(clock, ipmitool.parse_clock, "events", facts.problems)
    if now:
        facts.events = parse_result(log, partial(ipmitool.parse_events, since=now - _RECENT), "events", facts.problems)
    return facts
