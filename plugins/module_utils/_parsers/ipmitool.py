"""ipmitool's `sdr type`, `sel list` and `sel time get`, as its lib/ipmi_sdr.c and lib/ipmi_sel.c print them."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass

from .._base.text import ParseError, clean, excerpt

_SENSOR = re.compile(r"^(.+?) *\| [0-9A-F]{2}h \| (\w+) *\| +\d+\.\d+ \|(.*)$", re.MULTILINE)
# From 1.8.19 on, the year has two digits and a zone follows. It is the same zone in the log and on the clock.
_MOMENT = r"(\d\d)/(\d\d)/(?:20)?(\d\d)[ |]+(\d\d):(\d\d):(\d\d)"
_EVENT = re.compile(rf"^ *[0-9a-f]+ \| {_MOMENT}[^|\n]*\| ([^|\n]+) \| ([^|\n]+) \| Asserted", re.MULTILINE)


@dataclass
class Sensor:
    name: str
    status: str  # ok, ns for no reading, or the threshold that it has passed, such as lcr for "lower critical"
    reading: str  # a sensor without thresholds is always ok, and lists its states here


@dataclass
class BmcEvent:
    sensor: str  # its type and number, such as "Memory #0x53"
    what: str
    count: int = 1


def parse_sensors(text: str) -> list[Sensor]:
    text = clean(text)
    sensors = [Sensor(name, status, reading.strip()) for name, status, reading in _SENSOR.findall(text)]
    if text.strip() and not sensors:
        raise ParseError(f"ipmitool listed no sensor: {excerpt(text)!r}")
    return sensors


def parse_clock(text: str) -> datetime.datetime:
    match = re.search(_MOMENT, text)
    moment = _moment(match) if match else None
    if moment is None:
        raise ParseError(f"the BMC's clock is not set: {excerpt(text)!r}")
    return moment


def parse_events(text: str, since: datetime.datetime) -> list[BmcEvent]:
    """Those that began since then. One from before the BMC's clock was set has no age, and is left out."""
    events: dict[tuple[str, str], BmcEvent] = {}
    for match in _EVENT.finditer(clean(text)):
        moment, sensor, what = _moment(match), match[7].strip(), match[8].strip()
        if moment and moment >= since:
            events.setdefault((sensor, what), BmcEvent(sensor, what, 0)).count += 1
    return list(events.values())


def _moment(match: re.Match[str]) -> datetime.datetime | None:
    month, day, year, hour, minute, second = map(int, match.groups()[:6])
    try:
        return datetime.datetime(2000 + year, month, day, hour, minute, second)
    except ValueError:
        return None
