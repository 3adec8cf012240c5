"""`hccn_tool`: the queries about one NPU's port, and its ping."""

from .. import addresses
from ..node import Node
from ..standin import Refusal, load
from .npu import NETMASK

_TLS = (
    "dev_id:{}, tls switch[{:d}](0:disable, 1:enable), tls preconfigured[1](0:non-preset, 1:preset), "
    "tls alarm time threshold[60]days"
)
FAILED = "Command execute failed!"


def main(node, name, args):
    machine = node.machine
    npus = {str(npu.index): npu for npu in machine.driver.visible(machine) if machine.driver.loaded}
    if len(args) < 4 or args[0] != "-i" or args[1] not in npus:
        raise Refusal(FAILED, 22, stdout=True)
    npu, query = npus[args[1]], " ".join(args[2:-1])
    if args[2] == "-roce_test":
        return load("ascend.roce_test").main(node, npu, args[3:])
    if args[2:-1] == ["-ping", "-g", "address"]:
        return _ping(node, npu, args[-1])
    answers = _answers(npu.index, npu.port)
    if query not in answers or args[-1] != "-g":
        raise Refusal(FAILED, 22, stdout=True)
    return None if npu.port.silent else print(answers[query])


def reached(node, npu, address):
    """The node and the NPU that answer this one at `address`, or None."""
    try:
        peer = Node(f"{node.cluster}/nodes/{addresses.node_name(addresses.node_number(address))}")
    except (OSError, ValueError):
        return None
    owners = [far for far in peer.machine.accelerators if (far.port.address or "").startswith(f"{address}/")]
    return next(((peer, far) for far in owners if npu.port.reaches(far.port) and not peer.is_dead), None)


def _ping(node, npu, address):
    received = 3 * bool(reached(node, npu, address))
    print(f"device {npu.index} PING {address}")
    for number in range(3):
        print(f"recv seq={number},time=0.067000ms" if received else f"recv time out seq={number}")
    print(f"3 packets transmitted, {received} received, {0 if received else 100:.2f}% packet loss")


def _answers(index, port):
    unset = "Get ipconf failed, because no ip was preset there!"
    healthy = port.up and port.address and port.reaches_gateway
    return {
        "-link": f"link status: {'UP' if port.up else 'DOWN'}",
        "-ip": f"ipaddr:{port.address.partition('/')[0]}\nnetmask:{NETMASK}" if port.address else unset,
        "-ip -inet6": unset,
        "-net_health": f"net health status: {'Success' if healthy else 'Receive timeout'}",
        "-speed": f"Speed: {port.gbits_s * 1000} Mb/s" if port.up else "Speed: Unknown!",
        "-tls": _TLS.format(index, port.tls),
        "-link_stat": "\n".join(f"[device {index}]{line}" for line in _history(port)),
    }


def _history(port):
    yield "current time        : Tue Mar  3 11:00:00 2026"
    yield f"link up count       : {port.drops + 1}"
    yield "link change records :"
    for minute in range(port.drops, 0, -1):
        yield f"    Tue Mar  3 10:{minute:02}:30 2026    LINK UP"
        yield f"    Tue Mar  3 10:{minute:02}:10 2026    LINK DOWN"
    yield "    Sun Mar  1 09:00:00 2026    LINK UP"
