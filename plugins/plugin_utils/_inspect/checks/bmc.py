"""What the server's management controller says of its fans and power supplies, and what it has logged."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from ....module_utils._base.problem import problem_with
from ....module_utils._parsers.ipmitool import Sensor
from ....module_utils._probes.bmc import BmcFacts
from ..._model.finding import Check, Finding, NotTested, Remedy, Status
from ..._model.history import failed_parts, last_inspected
from ..._model.rules import node_check, rule_for
from ..._model.run import Node, Run

# The states and events of the IPMI specification, in ipmitool's words.
_BROKEN = re.compile(r"Failure detected|Config Error|Insufficient Resources|Transition to (Critical|Non-recoverable)")
_DOUBTFUL = re.compile(r"AC lost|out-of-range|Redundancy (Lost|Degraded)|Non-Redundant|Predictive [Ff]ailure(?! De)")
_GRAVE_EVENTS = re.compile(
    r"Uncorrectable|Fatal|IERR|Thermal Trip|PCI [PS]ERR|Parity|Memory Device Disabled|Scrub Failed|logging limit"
    r"|Critical Overtemperature|Upper (Critical|Non-recoverable) going high|Lower (Critical|Non-recoverable) going low"
    rf"|Drive Fault|Log full|{_BROKEN.pattern}|{_DOUBTFUL.pattern}"
)
_SHARED = (
    "A sensor that was never seen to work and reads so on most of the pool only warns, since it may be an empty bay. "
    "One that has failed keeps failing until it reads well."
)
_AS_BEFORE = "in order, as it has been"
_MOST_NAMED = 3
_Subject = Literal["fans", "power_supplies"]


def _unread(check: Check, bmc: BmcFacts, subject: str) -> Finding:
    """Many healthy BMCs are slow or closed to the host, so that does not leave a node unproven."""
    problem = problem_with(subject, bmc.problems)
    return check.not_applicable(problem.reason if problem else "the node has no IPMI device")


def _status(sensor: Sensor) -> Status:
    if sensor.status.endswith(("cr", "nr")) or _BROKEN.search(sensor.reading):
        return "fail"
    return "warn" if sensor.status.endswith("nc") or _DOUBTFUL.search(sensor.reading) else "pass"


def _judge_sensors(run: Run, check: Check, subject: _Subject, remedy: Remedy) -> Iterator[tuple[Node, Finding]]:
    for nodes in run.pools.values():
        answers = [own for node in nodes if (own := _sensors(node, subject)) is not None]
        states = Counter((name, _status(own[name]) == "fail") for own in answers for name in own)
        for node in nodes:
            yield from ((node, it) for it in _of_node(run, node, check, subject, states, remedy))


def _sensors(node: Node | None, subject: _Subject) -> dict[str, Sensor] | None:
    """Those with a reading. Of several with one name, the worst counts."""
    listed = None if node is None else node.facts.bmc.fans if subject == "fans" else node.facts.bmc.power_supplies
    if listed is None:
        return None
    readable = (it for it in listed if it.status != "ns" and it.reading and "Absent" not in it.reading)
    return {it.name: it for it in sorted(readable, key=lambda it: ("pass", "warn", "fail").index(_status(it)))}


def _of_node(
    run: Run, node: Node, check: Check, subject: _Subject, states: Counter[tuple[str, bool]], remedy: Remedy
) -> Iterator[Finding]:
    """`states` says on how many nodes of the pool each sensor is broken, and on how many it is not."""
    sensors, earlier = _sensors(node, subject), _sensors(last_inspected(run, node), subject) or {}
    if sensors is None:
        yield _unread(check, node.facts.bmc, subject)
        return
    failed = failed_parts(run, node, check)
    gone = sorted({*failed, *earlier} - sensors.keys())
    for name in gone:
        advice = f"{remedy.advice} If the sensor has only been renamed, check the node with readiness_baseline=none."
        judge = check.failed if name in failed else check.warned
        yield judge("no reading any more", _AS_BEFORE, Remedy("reseat", advice), component=name)
    faulty = {name: sensor for name, sensor in sensors.items() if _status(sensor) != "pass"}
    for name, sensor in faulty.items():
        was_broken = name in earlier and _status(earlier[name]) == "fail"
        has_worked = failed[name].expected == _AS_BEFORE if name in failed else name in earlier and not was_broken
        broken, working = states[name, True], states[name, False]
        # Without a peer that answers, what was taken for an empty bay stays one.
        is_empty_bay = broken > max(1, working) or (was_broken and not working and name not in failed)
        fails = (_status(sensor) == "fail" or name in failed) and (has_worked or not is_empty_bay)
        expected = _AS_BEFORE if has_worked else "in order"
        yield check.finding("fail" if fails else "warn", sensor.reading, expected, remedy, name)
    if not (gone or faulty):
        yield check.passed(f"{len(sensors)} in order") if sensors else check.not_applicable("the BMC reads none")


FANS = Check(
    "bmc.fans",
    title="The fans turn",
    reads="ipmitool sdr type 0x04",
    rule="Fails for a fan that is past one of the BMC's critical limits. Warns at a lesser limit, and if redundancy is "
    f"lost. {_SHARED}",
    scope="pool",
)
POWER_SUPPLIES = Check(
    "bmc.power_supplies",
    title="The power supplies work",
    reads="ipmitool sdr type 0x08",
    rule="Fails for a supply that has failed or does not fit the others. Warns if one has no mains or predicts its "
    f"failure, and if redundancy is lost. {_SHARED}",
    scope="pool",
)


@rule_for(FANS, POWER_SUPPLIES)
def sensors(run: Run) -> Iterator[tuple[Node, Finding]]:
    yield from _judge_sensors(run, FANS, "fans", Remedy("reseat", "reseat or replace the fan."))
    remedy = Remedy("reseat", "check its cord and its outlet, then reseat or replace the supply.")
    yield from _judge_sensors(run, POWER_SUPPLIES, "power_supplies", remedy)


@node_check(
    "bmc.events",
    title="The BMC has logged no fault in the last day",
    reads="ipmitool sel list",
    rule="Warns of uncorrected errors, critical readings, lost power and a full log among the newest 200 entries. "
    "It never fails, since the log also keeps what has been repaired.",
)
def events(check: Check, node: Node) -> Iterator[Finding | NotTested]:
    bmc = node.facts.bmc
    if bmc.problems:
        yield NotTested("the BMC", bmc.problems[0].reason)
    if bmc.events is None:
        yield _unread(check, bmc, "events")
        return
    by_sensor: dict[str, list[str]] = {}
    for event in (it for it in bmc.events if _GRAVE_EVENTS.search(it.what)):
        by_sensor.setdefault(event.sensor, []).append(event.what + f" ({event.count} times)" * (event.count > 1))
    remedy = Remedy("reseat", "find the part with `ipmitool sel elist`, and reseat or replace it if the fault returns.")
    for sensor, said in by_sensor.items():
        yield check.warned("; ".join(said[:_MOST_NAMED]), "none", remedy, component=sensor)
    if not by_sensor:
        yield check.passed("none", "none")
