"""`hccn_tool -roce_test ib_write_bw`, which runs perftest on the NPU and prints its report afterwards."""

import marshal

from .. import physics, rendezvous
from ..standin import Refusal, parse_options
from .hccn_tool import FAILED, reached

_RULE = "-" * 116
_DEFAULTS = {"-s": "65536", "-n": "5000", "-p": "18515"}


def main(node, npu, args):
    if args == ["reset"]:
        return print("Dsmi reset roce perftest end.")
    options, words = parse_options(args, "-tcp", "-s -n -D -p -q -tclass", _failed, clusters=False)
    if (
        words[:1] != ["ib_write_bw"]
        or words[1:2] not in ([], ["address"])
        or len(words) not in (1, 3)
        or "-tcp" not in options
    ):
        raise _failed(args)
    settings = {**_DEFAULTS, **options}
    connection = _connect(node, npu, words[2], settings) if words[1:] else _wait_for_client(node, npu, settings)
    here = {"node": node.name, "gbits_s": npu.port.moves_gbits_s, "test": [settings.get(f) for f in ("-s", "-n", "-D")]}
    connection.sendall(marshal.dumps(here))
    there = marshal.loads(connection.recv(4096))
    if here["test"] != there["test"]:
        raise _failed(args)
    share = physics.path_share(node.machine, node.peer(there["node"]).machine)
    gbits_s = (
        min(here["gbits_s"], there["gbits_s"]) * share * physics.noise(*sorted([node.name, there["node"]]), npu.index)
    )
    return _print_report(int(settings["-s"]), settings["-n"], gbits_s)


def _failed(_argument):
    return Refusal(FAILED, 22, stdout=True)


def _wait_for_client(node, npu, settings):
    try:
        server = rendezvous.listen(node, f"npu{npu.index}:{settings['-p']}")
    except OSError:
        raise _failed(None) from None
    print("Dsmi get perftest status end. (status=1)\nDsmi start roce perftest end. (out=1)", flush=True)
    server.settimeout(1)
    while not node.is_dead and node.exists("/"):
        try:
            return rendezvous.accept(server)
        except TimeoutError:
            continue
    raise Refusal("", 137)


def _connect(node, npu, address, settings):
    peer, far = reached(node, npu, address) or (None, None)
    connection = peer and rendezvous.connect(peer, f"npu{far.index}:{settings['-p']}")
    if connection:
        return connection
    # The tool itself succeeds: it only passes on what perftest said.
    reason = "Unable to open file descriptor for socket connection Unable to init the socket connection"
    raise Refusal(f"roce_report:\nCouldn't connect to {address}:{settings['-p']}\n{reason}", 0, stdout=True)


def _print_report(size, iterations, gbits_s):
    mibytes_s = gbits_s * size / (size + 2000) / 0.008388608
    mpps = mibytes_s * 1.048576 / size
    lines = [
        "Dsmi get perftest status end. (status=1)",
        "roce_report:",
        _RULE,
        "                    RDMA_Write BW Test",
        " Dual-port       : OFF          Device         : hns_0",
        " Number of qps   : 1            Transport type : IB",
        " Mtu             : 4096[B]",
        " Link type       : Ethernet",
        _RULE,
        " #bytes       #iterations        BW peak[MB/sec]            BW average[MB/sec]          MsgRate[Mpps]",
        f" {size:<12} {iterations:<18} {mibytes_s * 1.0002:<26.2f} {mibytes_s:<27.2f} {mpps:.6f}",
        _RULE,
    ]
    print("\n".join(lines))
