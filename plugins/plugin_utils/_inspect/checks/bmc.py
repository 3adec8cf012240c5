"""What the server's management controller says of its fans and power supplies, and what it has logged."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator

from ....module_utils._base.problem import problem_with
from ....module_utils._parsers.ipmitool import Sensor
from ....module_utils._probes.bmc import BmcFacts
from ..._model.finding import Check, Finding, NotTested, Remedy, Status
from ..._model.rules import node_check, pool_check
from ..._model.run import Node

# The states and events of the IPMI specification, in ipmitool's words.
_BROKEN = re.compile(r"Failure detected|Config Error|Insufficient Resources|Transition to (Critical|Non-recoverable)")
_DOUBTFUL = re.compile(r"AC lost|out-of-range|Redundancy (Lost|Degraded)|Non-Redundant|Predictive [Ff]ailure(?! De)")
_GRAVE_EVENTS = re.compile(
    r"Uncorrectable|Fatal|IERR|Thermal Trip|PCI [PS]ERR|Parity|Memory Device Disabled|Scrub Failed|logging limit"
    r"|Critical Overtemperature|Upper (Critical|Non-recoverable) going high|Lower (Critical|Non-recoverable) going low"
    rf"|Drive Fault|Log full|{_BROKEN.pattern}|{_DOUBTFUL.pattern}"
)
_SHARED = "A state that most nodes of the pool share only warns, since it may be an empty bay."
_MOST_NAMED = 3


def _unread(check: Check, bmc: BmcFacts, subject: str) -> Finding:
    """Many healthy BMCs are slow or closed to the host, so that does not leave a node unproven."""
    problem = problem_with(subject, bmc.problems)
    return check.not_applicable(problem.reason if problem else "the node has no IPMI device")


def _status(sensor: Sensor) -> Status:
    if sensor.status.endswith(("cr", "nr")) or _BROKEN.search(sensor.reading):
        return "fail"
    return "warn" if sensor.status.endswith("nc") or _DOUBTFUL.search(sensor.reading) else "pass"


def _judge_sensors(
    check: Check, nodes: list[Node], subject: str, read: Callable[[BmcFacts], list[Sensor] | None], remedy: Remedy
) -> Iterator[tuple[Node, Finding]]:
    sensors = {node: read(node.facts.bmc) for node in nodes}
    broken = Counter(
        name for own in sensors.values() for name in {it.name for it in own or () if _status(it) == "fail"}
    )
    answered = sum(own is not None for own in sensors.values())
    for node, own in sensors.items():
        readable = [sensor for sensor in own or () if sensor.status != "ns"]
        faulty = [sensor for sensor in readable if _status(sensor) != "pass"]
        if own is None:
            yield node, _unread(check, node.facts.bmc, subject)
        elif not readable:
            yield node, check.not_applicable("the BMC has no reading of any")
        elif not faulty:
            yield node, check.passed(f"{len(readable)} sensors in order", "all in order")
        for sensor in faulty:
            is_usual = answered > 2 and 2 * broken[sensor.name] > answered
            status = "warn" if is_usual else _status(sensor)
            yield node, check.finding(status, sensor.reading or sensor.status, "in order", remedy, sensor.name)


@pool_check(
    "bmc.fans",
    title="The fans turn",
    reads="ipmitool sdr type 0x04",
    rule="Fails for a fan that is past one of the BMC's critical limits. Warns at a lesser limit, and if redundancy is "
    f"lost. {_SHARED}",
)
def fans(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    remedy = Remedy("reseat", "reseat or replace the fan.")
    return _judge_sensors(check, nodes, "fans", lambda bmc: bmc.fans, remedy)


@pool_check(
    "bmc.power_supplies",
    title="The power supplies work",
    reads="ipmitool sdr type 0x08",
    rule="Fails for a supply that has failed or does not fit the others. Warns if one has no mains or predicts its "
    f"failure, and if redundancy is lost. {_SHARED}",
)
def power_supplies(check: Check, nodes: list[Node]) -> Iterator[tuple[Node, Finding]]:
    remedy = Remedy("reseat", "check its cord and its outlet, then reseat or replace the supply.")
    return _judge_sensors(check, nodes, "power_supplies", lambda bmc: bmc.power_supplies, remedy)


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
