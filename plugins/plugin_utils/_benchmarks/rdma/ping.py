"""Before the RDMA test, each Ethernet rail pings the same rail of two other nodes, to see what the switches pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ....module_utils._benchmarks.ping import ANSWERED, NOT_SENT, ONLY_SMALL, SILENT, TIMEOUT_S, PingOutcome
from ....module_utils._vendors.registry import VENDORS
from ..._base.deserialize import load
from ..._base.node_ranges import compress
from ..._model.calls import Answered, Call, Failed
from ..._model.finding import Check, Finding, Remedy
from ..._model.networks import Rail
from ..._model.run import Decision, Node, Run
from .. import load_test
from .lanes import match_lanes

PING = Call("internal_ping", lambda result: [load(PingOutcome, entry) for entry in result["outcomes"]])
_ROCE_MTUS = (4096, 2048, 1024, 512, 256)
_RESERVED_BYTES = 96  # what Linux takes off an interface's MTU before it picks one of those
_HEADER_BYTES = 36  # by which the UDP, transport and RDMA headers and the checksum exceed ICMP's header

RAIL_PING = Check(
    "benchmark.rail_ping",
    title="Ethernet rails reach their peers, with full-size packets",
    reads="ping -M do, or hccn_tool -ping, to the same rail of two other nodes",
    rule="Fails for a RoCE rail that passes small packets but not one the size of RoCE's largest, and for an NPU port "
    "that gets no answer. Where neither end or both work with others, it names the path. A RoCE rail is not tested "
    "without `ping` or where ICMP is filtered, which RDMA does not mind.",
    needs_load=True,
)


@dataclass(eq=False)
class _End:
    node: Node
    rail: Rail
    is_proven: bool  # some ping from it or to it came back
    tries: list[tuple[_End, PingOutcome]] = field(default_factory=list)  # a ping is a round trip, so it tries both ends


@dataclass
class _Sent:
    targets: dict[str, list[tuple[str, str, str]]] = field(default_factory=dict)  # by node: rail, peer, its rail


def plan(run: Run) -> Decision:
    targets = run.start(_Sent()).targets
    for pool in load_test.begin(run).values():
        sent: dict[Node, list[tuple[Rail, Node, Rail]]] = defaultdict(list)
        for (node, rail), (peer, far) in _pairs(pool):
            if node.name not in run.borrowed:
                sent[node].append((rail, peer, far))
        for node, pings in sent.items():
            targets[node.name] = [(rail.name, peer.name, far.name) for rail, peer, far in pings]
            own_ports = VENDORS[str(node.facts.gpu.vendor)].own_ports
            arguments = {
                "tool": own_ports.tool if own_ports and not pings[0][0].is_hca else "ping",
                "pings": [_option(node, rail, far) for rail, _peer, far in pings],
            }
            node.send(PING, arguments, (len(pings) + 2) * TIMEOUT_S)
    return Decision()


def _pairs(pool: list[Node]) -> Iterator[tuple[tuple[Node, Rail], tuple[Node, Rail]]]:
    """The next node is likely on the same leaf switch, and the one half the pool away on another."""
    nodes = [node for node in pool if node.networks.fabric == "Ethernet"]
    rails = match_lanes(nodes) if nodes else {}
    lanes: dict[str, list[tuple[Node, Rail]]] = defaultdict(list)
    for node in nodes:
        for lane, rail in rails[node.name].items():
            lanes[lane] += [(node, rail)] if rail.address else []
    for ends in lanes.values():
        for distance in sorted({1, len(ends) // 2}) if len(ends) > 1 else ():
            yield from zip(ends, ends[distance:] + ends[:distance], strict=True)


def _bare(rail: Rail) -> str:
    return (rail.address or "").partition("/")[0]


def _option(node: Node, rail: Rail, far: Rail) -> dict[str, object]:
    option: dict[str, object] = {"device": rail.device, "peer": _bare(far)}
    if rail.is_hca:
        option.update(
            interface=rail.interface, address=_bare(rail), payload_bytes=_roce_mtu(node, rail) + _HEADER_BYTES
        )
    return option


def _roce_mtu(node: Node, rail: Rail) -> int:
    """Not the interface's own MTU: switches that pass 4,200 bytes serve RoCE well under interfaces of 9,000."""
    mtu = next((it.mtu for it in node.facts.network.interfaces if it.name == rail.interface), None) or 0
    return next((size for size in _ROCE_MTUS if size + _RESERVED_BYTES <= mtu), _ROCE_MTUS[-1])


def judge(run: Run) -> Decision:
    targets = run.state(_Sent).targets
    # A borrowed partner passed in the baseline.
    ends = {
        (node.name, rail.name): _End(node, rail, is_proven=node.name in run.borrowed)
        for node in run.accelerator_nodes
        for rail in node.networks.rails
    }
    for name, pings in targets.items():
        for (rail, *far), outcome in zip(pings, _outcomes(run.nodes[name], len(pings)), strict=True):
            one, other = ends[name, rail], ends[far[0], far[1]]
            for end, partner in ((one, other), (other, one)):
                end.tries.append((partner, outcome))
                end.is_proven |= outcome.state == ANSWERED
    for name in targets:
        node = run.nodes[name]
        node.add(*_findings(node, [end for rail in node.networks.rails if (end := ends[name, rail.name]).tries]))
    return Decision()


def _outcomes(node: Node, count: int) -> list[PingOutcome]:
    answer = node.receive(PING)
    if isinstance(answer, Answered) and len(answer.value) == count:
        return answer.value
    reason = answer.reason if isinstance(answer, Failed) else "the node gave no result"
    return [PingOutcome(NOT_SENT, RAIL_PING.reads, reason)] * count


def _findings(node: Node, ends: list[_End]) -> Iterator[Finding]:
    fine = []
    for end in ends:
        bad_state = ONLY_SMALL if end.rail.is_hca else SILENT
        # Between a proven end and one that never answered, the blame is the latter's.
        lost = [(far, it) for far, it in end.tries if it.state == bad_state and (far.is_proven or not end.is_proven)]
        if lost:
            yield _failure(end, lost)
        elif end.is_proven:
            fine.append(end.rail.name)
        else:
            reason = next((it.reason for _far, it in end.tries if it.reason), f"no ping over {end.rail.name} came back")
            if end.rail.is_hca:
                node.not_tested["full-size ping"] = reason
            else:
                yield RAIL_PING.unknown(reason, component=end.rail.name)
    if fine:
        yield RAIL_PING.passed(f"answers on {compress(fine)}", "an answer")


def _failure(end: _End, lost: list[tuple[_End, PingOutcome]]) -> Finding:
    peers = compress(far.node.name for far, _outcome in lost)
    is_own_fault = not end.is_proven and any(far.is_proven for far, _outcome in lost)
    place = "this rail's switch port" if is_own_fault else f"both ends, and every switch port on the path to {peers}"
    if end.rail.is_hca:
        observed, advice = f"only small packets pass between it and {peers}", f"correct the MTU of {place}."
    else:
        observed, advice = f"no ping passes between it and {peers}", f"check the VLAN and routes of {place}."
    source = lost[0][1].command
    return RAIL_PING.failed(observed, "an answer", Remedy("configure", advice), component=end.rail.name, source=source)
